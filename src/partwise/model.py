"""A trained model. Each method is one call into a feature, which is imported only then."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from partwise.analysis.attack.results import Robustness
from partwise.analysis.audit.results import Audit
from partwise.analysis.compare.results import Comparison
from partwise.analysis.drift.results import Drift
from partwise.analysis.review.results import Review
from partwise.core.errors import bad_destination, bad_setting, requiring_extra
from partwise.core.files import is_inside
from partwise.core.outputs import Outputs
from partwise.core.results import Box, Edit, Explanation, Export, Generated, Info, Metrics, Suspect
from partwise.core.wording import argument
from partwise.data.decoding import ImageLike
from partwise.data.roi import RoiLike
from partwise.data.sources import Source, source_path
from partwise.data.sources.options import TableOptions
from partwise.data.spec import DataRequest
from partwise.decision.targets import Targets
from partwise.inference.engine import Engine, InputImage
from partwise.inference.inputs import ImageInput
from partwise.inference.predictor import Predictor
from partwise.inference.tiled_engine import on_whole_images
from partwise.inference.tiles.options import Tile, TileOptions
from partwise.inference.tuned_engine import TunedEngine
from partwise.report.regions.illustrations import illustrated_map
from partwise.store.description import describe
from partwise.store.saved_model import SavedModel

if TYPE_CHECKING:  # Predicting imports no torch.
    from torch import nn

    from partwise.core.processes import ProcessGroup
    from partwise.store.bundle import ModelBundle


class Model(Predictor):
    """A trained classifier. Get one from `partwise.train` or `partwise.load`.

    Methods that take labelled images read them as training did, so their `table` need only hold
    what differs.
    """

    def __init__(self, stored: "ModelBundle | SavedModel", folder: Path | None) -> None:
        with_scale = partial(illustrated_map, mm_per_pixel=stored.config.mm_per_pixel)
        super().__init__(stored.config, self._illustrated, with_scale)
        self._stored, self._folder = stored, folder

    def __repr__(self) -> str:
        return f"<partwise.Model {self._stored.config.model_id}: {len(self.classes)} classes>"

    @property
    def info(self) -> Info:
        """The `Info` that `partwise info` prints: what the model is, and how it scored."""
        return describe(self._stored.config, self._stored.scorecard, self._folder)

    @property
    def metrics(self) -> Metrics | None:
        """The `Metrics` from the end of training, or None if no image could be held out."""
        return self._stored.scorecard.metrics

    @property
    def suspects(self) -> tuple[Suspect, ...]:
        """A `Suspect` for each component that looked like a shortcut in training, worst first."""
        return self._stored.scorecard.suspects

    @property
    def edits(self) -> tuple[Edit, ...]:
        """Each `Edit` that led to this model, oldest first."""
        return self._bundle.edits

    @property
    def is_certified(self) -> bool:
        """Whether each prediction has a `certified_radius`."""
        return self._engine.is_certified

    @cached_property
    def module(self) -> "nn.Module":
        """A torch module from images to scores (N × classes).

        It takes N × channels × H × W, of any size, with values in [0, 1].
        """
        from torch import nn

        # A copy, so that moving or converting it leaves the model's own predictions as they are.
        encoder = copy.deepcopy(self._bundle.engine.encoder)
        return nn.Sequential(encoder, self._bundle.new_classifier().module).eval()

    @property
    def network(self) -> "nn.Module":
        """The method's own trainable network, a `partwise.cbc.CBC` or `partwise.icaps.ICaps`.

        iCaps without a generator gives a `partwise.icaps.ConceptNetwork`.
        On a backbone, it takes the backbone's features or, with the setting `on_residuals`, how
        those differ from normal. Changing it doesn't change this model.
        """
        return self._bundle.new_classifier().network

    def evaluate(
        self,
        data: Source,
        *,
        table: TableOptions | None = None,
        skip_bad: bool = False,
        out: str | os.PathLike[str] | None = None,
        force: bool = False,
        tile: Tile | None = None,
        **tiling: Unpack[TileOptions],
    ) -> Metrics:
        """Measure the model on labelled images: on their test split, if they have one.

        Args:
            data: Labelled images, in any form that `train` takes.
            table: How to read a table of labels, where that differs from training.
            skip_bad: Leave out unreadable images, instead of stopping.
            out: A CSV file to write, with each image's label and answer.
            force: Replace any file at `out`. Otherwise only an earlier such table is replaced.
            tile: Answer each image tile by tile, as in `predict`, and score the whole images'
                answers.
            **tiling: The options that go with `tile`.

        Returns:
            The accuracy and the other figures, overall and for each class.
        """
        from partwise.inference.answer_table import AnswerTable
        from partwise.inference.evaluation import evaluate

        tiler = self._tiler(tile, tiling)
        answers = None if out is None else AnswerTable(out, tiled=bool(tiler), force=force)
        dataset, spec = self._bundle.config.open_data(DataRequest(data, table, skip_bad))
        trained = self._bundle.history.all_trained
        return evaluate(
            self._decision,
            self._engine,
            dataset,
            trained,
            skip_bad=spec.skip_bad,
            warn_of=self._warnings,
            tiler=tiler,
            table=answers,
        )

    def audit(
        self,
        data: Source,
        *,
        masks: str | os.PathLike[str] | None = None,
        table: TableOptions | None = None,
        skip_bad: bool = False,
    ) -> Audit:
        """Check the model, its explanations and the data, for whoever must sign the model off.

        Args:
            data: Labelled images that the model has not trained on, or data with a test split.
            masks: Where the objects are, as in `train`, to check that the model's boxes point at
                them. By default, the data's own masks.
            table: How to read a table of labels, where that differs from training.
            skip_bad: Leave out unreadable images, instead of stopping.

        Returns:
            The verdict and each check. Its `to_html()` gives the page to sign.
        """
        from partwise.analysis.audit.audit import audit

        processes = self._as_in_training()
        request = DataRequest(data, table, skip_bad, masks=masks, needs_marks=True)
        with self._bundle.encoded(request, processes) as encoded:
            return audit(self._bundle, self.info, encoded, source_path(data))

    def review(
        self,
        images: "ImageInput | None" = None,
        *,
        limit: int | None = None,
        data: "Source | None" = None,
        table: TableOptions | None = None,
        skip_bad: bool = False,
    ) -> Review:
        """List the training labels that are in doubt or, given new images, those to label next.

        Args:
            images: New, unlabelled images, in any form that `predict` takes.
            limit: How many to list. By default, all labels in doubt, or 20 new images.
            data: The training images, if they have moved or the model is private.
            table: How to read a table of labels, where that differs from training.
            skip_bad: Leave out unreadable images, instead of stopping.

        Returns:
            The images to look at, most urgent first.
        """
        from partwise.analysis.review.review import review_images, review_labels

        bundle, processes = self._bundle, self._as_in_training()
        if images is None:
            return review_labels(bundle, limit, DataRequest(data, table, skip_bad), processes)
        pending = self._pending(images, self._stored.config.preprocessing.reduce_above)
        return review_images(bundle, pending, limit, processes, skip_bad=skip_bad)

    def compare(
        self,
        new: "Model",
        data: Source,
        *,
        table: TableOptions | None = None,
        skip_bad: bool = False,
    ) -> Comparison:
        """Find what another model fixes and breaks, on the data's test split if they have one.

        Args:
            new: The model that would replace this one.
            data: Labelled images. They are read as the training images of `new` were.
            table: How to read a table of labels, where that differs from training.
            skip_bad: Leave out unreadable images, instead of stopping.

        Returns:
            Both accuracies, and the images on which the models differ.
        """
        from partwise.analysis.compare.compare import compare

        return compare(self._bundle, new._bundle, DataRequest(data, table, skip_bad))

    def drift(self, images: ImageInput, *, skip_bad: bool = False) -> Drift:
        """Test whether a batch of images differs from the training images, and say how.

        Args:
            images: Unlabelled images, in any form that `predict` takes.
            skip_bad: Leave out unreadable images, instead of stopping.

        Returns:
            The verdict, and each difference that was found.
        """
        from partwise.analysis.drift.drift import drift

        pending = self._pending(images, self._stored.config.preprocessing.reduce_above)
        return drift(self._bundle, pending, self._as_in_training(), skip_bad=skip_bad)

    def attack(
        self,
        data: Source,
        *,
        limit: int | None = None,
        effort: float | None = None,
        seed: int = 0,
        table: TableOptions | None = None,
        skip_bad: bool = False,
    ) -> Robustness:
        """Find the smallest changes to images that fool the model. It needs the `attack` extra.

        Args:
            data: Labelled images, in any form that `train` takes.
            limit: How many test images to attack. By default, as many as take a few minutes.
            effort: A factor on every attack's number of steps.
            seed: Chooses the images and the attacks' random steps.
            table: How to read a table of labels, where that differs from training.
            skip_bad: Leave out unreadable images, instead of stopping.

        Returns:
            How large a change each attack needed, and how many changed images were rejected.
        """
        from partwise.analysis.attack.attack import attack, checked_budget
        from partwise.core.seeding import seeded

        self._decision.require_one_label("`attack`")
        if self._stored.config.preprocessing.tiles:
            raise bad_setting("`attack` can't test a model that reads its images in tiles.")
        budget = checked_budget(self._bundle.config, limit, effort)
        with self._bundle.encoded(DataRequest(data, table, skip_bad)) as encoded, seeded(seed):
            return attack(self._bundle, encoded, *budget)

    def generate(
        self,
        count: int = 10,
        *,
        out: str | os.PathLike[str] | None = None,
        classes: Sequence[str] | None = None,
        concepts: Mapping[int, float] | Mapping[str, float] | None = None,
        concepts_from: "ImageInput | None" = None,
        style_from: "ImageInput | None" = None,
        seed: int = 0,
    ) -> list[Generated]:
        """Draw new labelled images, with an iCaps model that has a generator.

        Args:
            count: How many to draw for each class, or for each image in `concepts_from`.
            out: A new folder to write them to, with a subfolder for each class.
            classes: Draw only these classes.
            concepts: Values at which to hold some concepts, by each concept's id or name.
            concepts_from: Images whose concepts the drawings get.
            style_from: Images that give the drawings all but their concepts, such as the slant.
            seed: Chooses whatever isn't given.

        Returns:
            The drawings.
        """
        from partwise.analysis.generation.generate import generate, write_class_folders

        donors = (concepts_from, style_from)
        drawn = generate(self._bundle, count, classes, concepts or {}, *donors, seed)
        if out is None:
            return list(drawn)
        return write_class_folders(drawn, self.classes, Path(out).expanduser())

    def edit(
        self,
        out: str | os.PathLike[str] | None = None,
        *,
        names: Mapping[int, str] | Mapping[str, str] | None = None,
        auto_name: bool = False,
        words: str | os.PathLike[str] | Iterable[str] | None = None,
        ban: Iterable[int | str] = (),
        keep: int | None = None,
        merge: bool = False,
        hold: Iterable[tuple[str, int | str, str]] = (),
        add: Iterable[tuple[str, ImageLike, Box]] = (),
        anchor: bool = False,
        reject_rate: float | None = None,
        max_error: float | None = None,
        positive: str | None = None,
        min_recall: float | None = None,
        false_alarms: float | None = None,
        miss_cost: float | None = None,
        defect_share: float | None = None,
        roi: "RoiLike | None" = None,
        mm_per_pixel: float | None = None,
        data: "Source | None" = None,
        test: "Source | None" = None,
        table: TableOptions | None = None,
        skip_bad: bool = False,
        device: str = "auto",
        force: bool = False,
    ) -> "Model":
        """Make a corrected copy of the model. This one stays as it is.

        A component is given by its id or its name. See docs/guides/editing.md.

        Args:
            out: A folder to save the new model in.
            names: New names, by id or old name. A shared part's name holds for every class.
            auto_name: Suggest a name for everything that you haven't named. The first use downloads
                SigLIP, a model that matches images with words.
            words: The words to choose from, or a file with one on each line. Implies `auto_name`.
            ban: Components or shared parts that must no longer decide the class.
            keep: Prune the model to this many components.
            merge: Merge duplicate components.
            hold: Rules that fix a class's reasoning, each as (class, component, state). The state
                is "present", "absent", "indefinite", or "free" to lift the rule.
            add: New components, each as (class, image, box).
            anchor: Replace each component with a real patch of a training image.
            reject_rate: A new share of images to hand to a person, as in `train`. Of this target
                and the next six, those that you leave out stay as they are.
            max_error: A new limit on the error rate of the accepted answers.
            positive: A class that must not be missed.
            min_recall: The share of that class to find or hand to a person. 0 drops this target.
            false_alarms: A new share of good parts to flag.
            miss_cost: Instead, how many false alarms cost as much as one missed defect.
            defect_share: With `miss_cost`, the share of parts in production that are defective.
            roi: A new region of interest, as in `train`, or "none". The model trains again.
            mm_per_pixel: The side of a pixel in mm, so that defects get an area in mm².
            data: The training images, if they have moved.
            test: The test images, if they have moved.
            table: How to read a table of labels, where that differs from training.
            skip_bad: Leave out unreadable images, instead of stopping.
            device: Where to compute: "cpu", "cuda", "cuda:1", "mps" or "auto".
            force: Replace a model that is already in `out`.

        Returns:
            The new model. Its `edits[-1]` has the figures before and after.
        """
        from partwise.training.devices import join_processes
        from partwise.training.job import Job
        from partwise.training.retraining.changes import checked_changes
        from partwise.training.retraining.edit import edit

        targets = Targets(
            reject_rate,
            max_error,
            positive,
            min_recall,
            false_alarms,
            miss_cost,
            defect_share=defect_share,
        )
        folder = None if out is None else Path(out)
        if folder and self._folder and is_inside(folder, self._folder):
            message = (
                f"An edit never replaces the model that it starts from. Give {argument('out')} "
                "another folder."
            )
            raise bad_destination(message)
        request = DataRequest(data, table, skip_bad, test)
        job = Job(request, targets, join_processes(device), folder, force, resumable=False)
        job = replace(job, roi=roi, mm_per_pixel=mm_per_pixel)
        changes = checked_changes(
            self._bundle,
            names=names or {},
            auto_name=auto_name,
            words=words,
            ban=ban,
            hold=hold,
            add=add,
            keep=keep,
            merge=merge,
            anchor=anchor,
            job=job,
        )
        edited = edit(self._bundle, changes, job)
        return Model(replace(edited, processes=self._bundle.processes), folder)

    def export(
        self,
        out: str | os.PathLike[str],
        *,
        input_size: int | tuple[int, int] | None = None,
        check: ImageInput = (),
        int8: bool = False,
        data: "Source | None" = None,
        table: TableOptions | None = None,
        force: bool = False,
    ) -> Export:
        """Write the model as one ONNX file, after checking that both give the same answers.

        It needs the `export` extra.

        Args:
            out: The file to write.
            input_size: One side, or height and width. The file then takes one image of just this
                size, for runtimes that need a fixed shape.
            check: Images on which to compare the file with the model, besides some synthetic ones.
            int8: Use 8-bit weights, unless that costs more than a point of accuracy.
            data: Labelled images to measure that cost on. By default, those given to `train`.
            table: How to read a table of labels, where that differs from training.
            force: Replace a file that is already at `out`.

        Returns:
            The file's size, and its largest differences from the model.
        """
        with requiring_extra("export", "Exporting"):
            import_module("onnxscript")  # torch.onnx needs it, and would say so only much later.
            from partwise.store.onnx.export import export

        path, request = Path(out).expanduser(), DataRequest(data, table)
        return export(self._bundle, path, input_size, check, request, int8=int8, force=force)

    def save(self, out: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the model to a folder. If that fails, no partial model is left there.

        Args:
            out: The folder.
            force: Replace a model that is already there.
        """
        from partwise.store.destination import claim

        with claim(Path(out), force=force) as destination:
            destination.publish(self._bundle)
        self._folder = Path(out)

    @property
    def _bundle(self) -> "ModelBundle":
        return self._stored.bundle if isinstance(self._stored, SavedModel) else self._stored

    @property
    def _engine(self) -> Engine:
        stored, processes = self._stored, self._stored.processes
        if (processes is None or processes.device.type == "cpu") and stored.networks:
            config = stored.config
            tuned = TunedEngine(stored.networks, config.preprocessing, config.decision, processes)
            return on_whole_images(tuned)
        return self._bundle.image_engine

    def _illustrated(self, why: Explanation, image: InputImage, outputs: Outputs) -> Explanation:
        from partwise.report.illustration import illustrated

        return illustrated(self._bundle, why, image, outputs)

    def _as_in_training(self) -> "ProcessGroup":
        """At training's precision, so that the two share their cached features."""
        from partwise.training.devices import join_processes

        return join_processes(str(self._bundle.processes.device))


def bundle_of(model: Model) -> "ModelBundle":
    """For the parts of partwise that are handed a Model. It is not public."""
    return model._bundle
