"""A whole model in memory, and the networks and descriptions that come from it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from torch import Tensor

from partwise.backbones.backbone import Backbone
from partwise.backbones.encoder import Encoder
from partwise.backbones.parts import locator_in
from partwise.backbones.preparation import PreparedData, encode, prepare
from partwise.core.classifier import Classifier
from partwise.core.console import log
from partwise.core.errors import InputError, ModelError
from partwise.core.figures import ComponentPreview
from partwise.core.method import Method, Recipe, Task, Weights
from partwise.core.naming import shared_parts_of
from partwise.core.outputs import Part
from partwise.core.processes import SINGLE_PROCESS, ProcessGroup, Workspace
from partwise.core.results import Edit, Info, Metrics, Suspect
from partwise.core.views import View
from partwise.data.spec import DataRequest
from partwise.decision.base import Decision
from partwise.inference.torch_engine import TorchEngine
from partwise.methods import method_named
from partwise.methods.anomaly.classifier import PATCHES, restore_classifier
from partwise.store.config import Config, damaged
from partwise.store.history import History


@dataclass(frozen=True)
class Scorecard:
    """metrics.json: how the model and its black-box baseline did on the same unseen images."""

    scored_on: str
    metrics: Metrics | None
    baseline: str | None
    baseline_accuracy: float | None
    suspects: tuple[Suspect, ...] = ()
    baseline_mean_average_precision: float | None = None
    baseline_macro_f1: float | None = None


@dataclass(frozen=True)
class ModelBundle:
    """A whole model in memory, so that nothing is read from its folder after loading."""

    config: Config
    weights: Weights
    backbone: Backbone | None
    scorecard: Scorecard
    crops: Mapping[int, bytes]
    report: bytes | None
    references: Tensor | None = None  # embeddings of training images, to tell what is familiar
    history: History = field(default_factory=History)
    edits: tuple[Edit, ...] = ()
    report_data: bytes | None = None  # from which the report can be drawn again
    opinions: bytes | None = None  # the out-of-fold predictions that `review` lists
    processes: ProcessGroup = SINGLE_PROCESS  # where it runs, which is not saved

    @property
    def method(self) -> Method:
        try:
            return method_named(self.config.method)
        except InputError as error:
            raise ModelError(f"{error} Upgrade partwise.", kind=error.kind) from error

    @property
    def recipe(self) -> Recipe:
        return self.method.parse_recipe(self.config.settings)

    @property
    def task(self) -> Task:
        """With the shared parts, which every retraining keeps."""
        return replace(self.config.task, locator=locator_in(self.weights))

    @property
    def is_private(self) -> bool:
        return not self.crops and PATCHES not in self.weights

    @property
    def named_parts(self) -> set[int]:
        """The ids of the parts that the user has named."""
        return {part for edit in self.edits for part in edit.named}

    @property
    def parts(self) -> tuple[Part, ...]:
        """The config's. Before format 4, only the log of edits said who had named them."""
        named = self.named_parts
        return tuple(replace(p, named_by="user") if p.id in named else p for p in self.config.parts)

    @property
    def decision(self) -> Decision:
        return self.config.decision

    @cached_property
    def engine(self) -> TorchEngine:
        encoder = Encoder(self.config.preprocessing, self.backbone)
        return TorchEngine(encoder, self.new_classifier(), self.references, self.processes)

    @cached_property
    def previews(self) -> dict[int, ComponentPreview]:
        pairs = zip(self.config.parts, self.engine.classifier.previews(), strict=True)
        return {
            part.id: replace(
                preview,
                name=part.name,
                crops=self.crops.get(part.id),
                is_suggested=part.named_by == "model",
            )
            for part, preview in pairs
        }

    @contextmanager
    def encoded(
        self,
        request: DataRequest,
        processes: ProcessGroup | None = None,
        *,
        as_training: bool = False,
        for_scoring: bool = False,
    ) -> Iterator[PreparedData]:
        """Labelled images as this model sees them. `for_scoring` keeps the unseen in float32."""
        dataset, spec = self.config.open_data(request, as_training=as_training)
        log.info("Data: %s", dataset.layout)
        encoder, classes = self.engine.encoder, self.config.classes
        with Workspace(processes or ProcessGroup(self.processes.device)) as workspace:
            prepared = prepare(dataset, encoder, workspace, skip_bad=spec.skip_bad, classes=classes)
            yield encode(prepared, scored=prepared.unseen_split if for_scoring else "test")

    def new_classifier(self) -> Classifier:
        method = self.method
        try:
            classifier = restore_classifier(method, self.recipe, self.config.task, self.weights)
        except (InputError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise damaged(f"its weights don't fit its settings ({error})") from error
        if [part.id for part in classifier.previews()] != [part.id for part in self.config.parts]:
            raise damaged("its weights don't fit its list of components")
        return classifier


def describe(config: Config, scorecard: Scorecard, folder: Path | None) -> Info:
    metrics, provenance, preprocessing = scorecard.metrics, config.provenance, config.preprocessing
    backbone = config.backbone.name if config.backbone else None
    targets, apart = config.decision.targets, ("name", "image_size", "backbone")
    view = View(
        backbone,
        provenance.view.depth,
        config.task.image_size,
        shared_parts=len(shared_parts_of(config.parts)),
        smoothing=config.settings.get("smoothing", 1),
    )
    return Info(
        model=None if folder is None else str(folder),
        model_id=config.model_id,
        format_version=config.format_version,
        partwise_version=provenance.partwise_version,
        method=config.method,
        classes=config.classes,
        components=len(config.parts),
        backbone=backbone,
        image_size=(preprocessing.height, preprocessing.width),
        channels=preprocessing.channels,
        value_range=preprocessing.value_range,
        recipe=config.settings["name"],
        settings={key: value for key, value in config.settings.items() if key not in apart},
        epochs=config.settings["epochs"],
        seed=provenance.seed,
        data=config.data.source,
        training_images=provenance.training_images,
        created=provenance.created,
        scored_on=scorecard.scored_on,
        scored_images=metrics.images if metrics else 0,
        accuracy=metrics.accuracy if metrics else None,
        accuracy_interval=metrics.accuracy_interval if metrics else None,
        balanced_accuracy=metrics.balanced_accuracy if metrics else None,
        baseline=scorecard.baseline,
        baseline_accuracy=scorecard.baseline_accuracy,
        caveats=config.notices,
        view=view,
        shared_parts=tuple(shared.name for shared in shared_parts_of(config.parts)),
        candidates=provenance.view.candidates,
        view_reason=provenance.view.reason,
        max_error=targets.max_error,
        positive=targets.positive,
        min_recall=targets.min_recall,
        normal=targets.normal,
        false_alarms=targets.false_alarms,
        miss_cost=targets.miss_cost,
        defect_share=targets.defect_share,
        mm_per_pixel=config.mm_per_pixel,
        roi=preprocessing.roi.bounds if preprocessing.roi else None,
        detection=metrics.detection if metrics else None,
        operating_points=metrics.operating_points if metrics else (),
        multi_label=config.decision.multi_label,
        mean_average_precision=metrics.mean_average_precision if metrics else None,
        macro_f1=metrics.macro_f1 if metrics else None,
        baseline_mean_average_precision=scorecard.baseline_mean_average_precision,
        baseline_macro_f1=scorecard.baseline_macro_f1,
        part=method_named(config.method).part,
        rejected_share=metrics.rejected_share if metrics else None,
        accuracy_when_accepted=metrics.accuracy_when_accepted if metrics else None,
    )
