"""A whole model in memory, and the networks and descriptions that come from it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

from torch import Tensor

from partwise.backbones.backbone import Backbone
from partwise.backbones.encoder import Encoder
from partwise.backbones.parts import locator_in
from partwise.backbones.preparation import PreparedData, encode, prepare
from partwise.backbones.tuned import runtime
from partwise.core.classifier import Classifier
from partwise.core.console import log
from partwise.core.errors import InputError, ModelError
from partwise.core.figures import ComponentPreview
from partwise.core.method import Method, Recipe, Task, Weights
from partwise.core.outputs import Part
from partwise.core.processes import SINGLE_PROCESS, ProcessGroup, Workspace
from partwise.core.results import Edit
from partwise.data.spec import DataRequest
from partwise.decision.base import Decision
from partwise.inference.engine import Engine
from partwise.inference.tiled_engine import on_whole_images
from partwise.inference.torch_engine import TorchEngine
from partwise.inference.traced import traced
from partwise.inference.tuned_engine import Networks
from partwise.methods import method_named
from partwise.methods.anomaly.classifier import PATCHES, restore_classifier
from partwise.store.config import Config, damaged
from partwise.store.gallery import Gallery
from partwise.store.history import History
from partwise.store.scorecard import Scorecard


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
    gallery: Gallery | None = None  # by which its concepts are shown, unless it draws them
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

    @property
    def image_engine(self) -> Engine:
        """`engine` as `predict` uses it: on whole images, even if it reads them in tiles."""
        return on_whole_images(self.engine)

    @cached_property
    def networks(self) -> Networks | None:
        """For the tuned engine. None if the model is left to torch."""
        return traced(self.engine) if runtime.is_enabled() else None

    def __getstate__(self) -> dict[str, object]:
        """Compiled networks can't be pickled."""
        return {name: value for name, value in vars(self).items() if name != "networks"}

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
    ) -> Iterator[PreparedData]:
        """Labelled images as this model sees them."""
        dataset, spec = self.config.open_data(request, as_training=as_training)
        log.info("Data: %s", dataset.layout)
        encoder, classes = self.engine.encoder, self.config.classes
        with Workspace(processes or ProcessGroup(self.processes.device)) as workspace:
            prepared = prepare(dataset, encoder, workspace, skip_bad=spec.skip_bad, classes=classes)
            yield encode(prepared)

    def new_classifier(self) -> Classifier:
        method = self.method
        try:
            classifier = restore_classifier(method, self.recipe, self.config.task, self.weights)
        except (InputError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise damaged(f"its weights don't fit its settings ({error})") from error
        if [part.id for part in classifier.previews()] != [part.id for part in self.config.parts]:
            raise damaged("its weights don't fit its list of components")
        return classifier
