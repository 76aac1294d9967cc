"""A trained model: predict, explain, evaluate, save and load."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import overload

import numpy as np
import torch
from torch import Tensor, nn

from partwise.api import editing, explaining, exporting, generating
from partwise.api.abstaining import checked_policy
from partwise.api.assembly import describe, portraits, restore_classifier, whole_module
from partwise.api.assessing import Assessed, Assessor, Seen, measure_assessed
from partwise.api.exemplars import as_image
from partwise.api.explaining import Subject
from partwise.api.inputs import ImageInput, Pending, pending_images
from partwise.api.preparation import source_path
from partwise.api.streaming import OnError, Stream
from partwise.api.studying import open_study
from partwise.console import log
from partwise.data import ImageLike, Source, TableOptions, log_problems, open_dataset
from partwise.data.names import class_named
from partwise.editing.changes import Addition, Hold, checked_changes
from partwise.errors import ImageError, InputError
from partwise.findings import Audit, Edit, Export, Robustness, Suspect
from partwise.icaps.trained import TrainedICaps
from partwise.results import Explanation, Failure, Generated, Info, Metrics, Prediction
from partwise.store.destination import claim
from partwise.store.folder import Contents, read_description, read_model
from partwise.training.devices import form_team
from partwise.training.loop import seeded
from partwise.trust.attacks import require_foolbox
from partwise.views import Portrait

MOST_GENERATED = 1_000_000


class Model:
    """Get one from `partwise.train` or `partwise.load`."""

    def __init__(self, contents: Contents, folder: Path | None) -> None:
        self._contents, self._config, self._folder = contents, contents.config, folder
        self._classifier = restore_classifier(contents)
        self._assessor = Assessor(self._classifier, contents.backbone, contents.references)
        self._stream = Stream(self._config.preprocessing, self._assessor)

    def __repr__(self) -> str:
        return f"<partwise.Model {self._config.model_id}: {len(self.classes)} classes>"

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names, in the order of `module`'s scores."""
        return self._config.classes

    @property
    def info(self) -> Info:
        return describe(self._config, self._contents.scorecard, self._folder)

    @property
    def metrics(self) -> Metrics | None:
        """How the model scored at the end of training, if any image could be held out."""
        return self._contents.scorecard.metrics

    @property
    def suspects(self) -> tuple[Suspect, ...]:
        """The components that looked like shortcuts at the end of training, worst first."""
        return self._contents.scorecard.suspects

    @property
    def edits(self) -> tuple[Edit, ...]:
        """The edit log, oldest first."""
        return self._contents.edits

    @property
    def is_certified(self) -> bool:
        """Whether each prediction has a `certified_radius`."""
        return self._classifier.certify(torch.zeros(1, *self._config.input_shape)) is not None

    @cached_property
    def module(self) -> nn.Module:
        """Maps images in [0, 1] (N × channels × H × W, of any size) to scores (N × classes)."""
        return whole_module(self._contents)

    @property
    def network(self) -> nn.Module:
        """The method's own trainable network, a `partwise.cbc.CBC` or `partwise.icaps.ICaps`.

        On a backbone, it takes the backbone's features. Changing it doesn't change this model.
        """
        return restore_classifier(self._contents).network

    @overload
    def predict(self, images: ImageInput) -> list[Prediction]: ...
    @overload
    def predict(self, images: ImageInput, *, on_error: OnError) -> list[Prediction | Failure]: ...
    def predict(
        self, images: ImageInput, *, on_error: OnError = "raise"
    ) -> list[Prediction] | list[Prediction | Failure]:
        """Classify paths, folders, PIL images or arrays, one or many.

        An unreadable image raises ImageError or, with `on_error="keep"`, gets a Failure.
        """
        return list(self.predict_each(images, on_error=on_error))

    def predict_each(
        self, images: ImageInput, *, on_error: OnError = "raise"
    ) -> Iterator[Prediction | Failure]:
        """`predict`, yielding each result as soon as it is known."""

        def answer(subject: Subject, seen: Seen) -> Prediction:
            return explaining.prediction(self._config, subject.path, seen)

        return self._stream.each(self._pending(images), answer, "Predicting", on_error)

    def explain(self, image: ImageLike, *, against: str | None = None) -> Explanation:
        """Why this image gets its label, and not the runner-up or the class `against`."""
        if isinstance(image, str | os.PathLike) and Path(image).is_dir():
            raise InputError(f"{image} is a folder. Use explain_each.", kind="not_an_image")
        (explanation,) = self.explain_each([image], against=against)
        assert isinstance(explanation, Explanation)
        return explanation

    def explain_each(
        self,
        images: ImageInput,
        *,
        against: str | None = None,
        on_error: OnError = "raise",
        pictures: bool = True,
    ) -> Iterator[Explanation | Failure]:
        """Explain many images. Without `pictures`, the results are lighter and can't be drawn."""
        rival = None if against is None else self._class_named(str(against))

        def answer(subject: Subject, seen: Seen) -> Explanation:
            return explaining.explanation(self._config, self._portraits, subject, seen, rival)

        return self._stream.each(
            self._pending(images), answer, "Explaining", on_error, display=pictures
        )

    def evaluate(
        self, data: Source, *, table: TableOptions | None = None, skip_bad: bool = False
    ) -> Metrics:
        """Measure the model on labelled images: on their test split, if they have one."""
        dataset = open_dataset(data, options=table or TableOptions())
        split = next(name for name in ("test", "validation", "train") if name in dataset.splits)
        rows = dataset.rows(split)
        labels = dataset.labels_for(self.classes, rows)
        which = f"{len(rows):,} images" if split == "train" else f"the {len(rows):,} {split} images"
        log.info("Evaluating on %s of the %s", which, dataset.layout)
        if fatal := [problem for problem in dataset.problems if problem.fatal]:
            raise InputError(fatal[0].message, kind=fatal[0].kind)
        log_problems(dataset.problems)

        reduce_above = self._config.preprocessing.reduce_above
        pending = [Pending.from_set(dataset.images, row, reduce_above) for row in rows.tolist()]

        def answer(_subject: Subject, seen: Seen) -> tuple[list[float], float, float | None]:
            return seen.reading.scores.tolist(), seen.familiarity, seen.radius

        results = list(self._stream.each(pending, answer, "Evaluating", "keep"))
        failures = tuple(result for result in results if isinstance(result, Failure))
        if failures and (not skip_bad or len(failures) == len(results)):
            raise ImageError(
                f"{failures[0].error.message}\n{len(failures):,} of {len(results):,} images are "
                "unreadable. Repair or remove them, or pass --skip-bad to leave them out.",
                kind="unreadable",
            )
        read = [not isinstance(one, Failure) for one in results]
        answers = (one for one in results if not isinstance(one, Failure))
        scores, familiar, radii = map(np.array, zip(*answers, strict=True))
        found = Assessed(scores, familiar, None if radii[0] is None else radii)
        groups = None if dataset.groups is None else dataset.groups[rows[read]]
        return replace(
            measure_assessed(self._config, found, labels[read], groups), skipped=failures
        )

    def audit(
        self,
        data: Source,
        *,
        masks: str | os.PathLike[str] | None = None,
        table: TableOptions | None = None,
        skip_bad: bool = False,
    ) -> Audit:
        """Check the model, its explanations and these data, for whoever must sign it off."""
        from partwise.api.auditing import audit

        folder = None if masks is None else Path(masks).expanduser()
        with open_study(self._contents, data, table, skip_bad=skip_bad) as study, seeded("audit"):
            return audit(self._config, self.info, self._assessor, study, folder)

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
        """Attack `limit` of the test images. `effort` scales every attack's number of steps."""
        from partwise.api.attacking import attack, checked_budget

        require_foolbox()
        limit, effort = checked_budget(self._config, limit, effort)
        with open_study(self._contents, data, table, skip_bad=skip_bad) as study, seeded(seed):
            return attack(self._config, self._assessor, study, self._explain_pixels, limit, effort)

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
        """Draw `count` new images for each class, or for each image in `concepts_from` (iCaps).

        `concepts` holds some of them, by id or name, at a value. All that isn't a concept comes
        from a random image of `style_from`, or is drawn at random. `out` gets class folders.
        """
        icaps = self._icaps("generate images")
        if not 1 <= count <= MOST_GENERATED:
            raise InputError(f"The count runs from 1 to {MOST_GENERATED:,}.", kind="bad_setting")
        if classes is not None and concepts_from is not None:
            message = "Images that give their concepts also give the class. Leave out --class."
            raise InputError(message, kind="bad_setting")
        wanted = [classes] if isinstance(classes, str) else classes or self.classes
        labels = torch.tensor([self.classes.index(self._class_named(str(one))) for one in wanted])
        donated = None
        if concepts_from is not None:
            labels, donated, _ = self._codes(icaps, concepts_from)
        drawn = generating.generate(
            icaps,
            labels.repeat_interleave(count),
            concepts=None if donated is None else donated.repeat_interleave(count, 0),
            residuals=None if style_from is None else self._codes(icaps, style_from)[2],
            fixed={self._config.part(key).id: value for key, value in (concepts or {}).items()},
            seed=seed,
        )
        if out is None:
            return list(drawn)
        return generating.write_class_folders(drawn, self.classes, Path(out).expanduser())

    def edit(
        self,
        out: str | os.PathLike[str] | None = None,
        *,
        names: Mapping[int, str] | Mapping[str, str] | None = None,
        ban: Iterable[int | str] = (),
        keep: int | None = None,
        merge: bool = False,
        hold: Iterable[Hold] = (),
        add: Iterable[Addition] = (),
        anchor: bool = False,
        reject_rate: float | None = None,
        max_error: float | None = None,
        positive: str | None = None,
        min_recall: float | None = None,
        data: "Source | None" = None,
        test: "Source | None" = None,
        table: TableOptions | None = None,
        skip_bad: bool = False,
        force: bool = False,
    ) -> "Model":
        """A corrected model, saved in `out` if that is given. This one stays as it is.

        `hold` has (class, id, state) and `add` has (class, image, box). The rest are the options
        of `partwise edit`. The result's `edits[-1]` says how it went.
        """
        asked = (reject_rate, max_error, positive, min_recall)
        policy = None if asked == (None,) * 4 else checked_policy(self.classes, *asked)
        changes = checked_changes(
            self._config,
            names=names or {},
            ban=ban,
            hold=hold,
            add=add,
            keep=keep,
            merge=merge,
            anchor=anchor,
            policy=policy,
        )
        source = editing.training_data(self._config, data) if changes.reshapes or policy else None
        with ExitStack() as stack:
            if out is not None:
                editing.require_apart(Path(out), self._folder, source, test)
                destination = stack.enter_context(claim(Path(out), force=force))
            if source is None:
                contents = editing.rename(self._contents, changes)
            else:
                team = form_team("auto")  # As in training, whose cached features it then finds.
                opened = open_study(
                    self._contents, source, table, test=test, skip_bad=skip_bad, team=team
                )
                study = stack.enter_context(opened)
                contents = editing.Editor(self._contents, changes, study, source_path(source)).run()
            if out is not None:
                destination.publish(contents)
        return Model(contents, None if out is None else Path(out))

    def export(
        self, out: str | os.PathLike[str], *, check: ImageInput = (), force: bool = False
    ) -> Export:
        """Write one ONNX file, if it agrees with this model on made-up images and on `check`."""
        path, own = Path(out).expanduser(), self._pending(check)
        return exporting.export(self._contents, self._assessor, path, own, force=force)

    def save(self, out: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the model folder, which appears whole or not at all."""
        with claim(Path(out), force=force) as destination:
            destination.publish(self._contents)
        self._folder = Path(out)

    @cached_property
    def _portraits(self) -> dict[int, Portrait]:
        return portraits(self._contents, self._classifier)

    def _explain_pixels(self, pixels: Tensor, against: str) -> Explanation:
        """For an image that is preprocessed already, and must not be rounded to 8 bits."""
        image = as_image(pixels)
        subject, (seen,) = (
            Subject(None, image.size, pixels, image),
            self._assessor.read(pixels[None]),
        )
        return explaining.explanation(self._config, self._portraits, subject, seen, against)

    def _icaps(self, purpose: str) -> TrainedICaps:
        if not isinstance(self._classifier, TrainedICaps):
            raise InputError(
                f"Only an iCaps model can {purpose}. Train one with --method icaps.",
                kind="wrong_method",
            )
        return self._classifier

    @torch.no_grad()
    def _codes(self, icaps: TrainedICaps, images: ImageInput) -> tuple[Tensor, ...]:
        """Each image's label, concepts and residual."""

        def answer(subject: Subject, seen: Seen) -> tuple[Tensor, ...]:
            return seen.reading.scores.argmax()[None], *icaps.network.encode(subject.pixels[None])

        rows = list(self._stream.each(self._pending(images), answer, "Encoding", "raise"))
        if not rows:
            raise InputError("The list of images is empty.", kind="no_images")
        return tuple(torch.cat(column) for column in zip(*rows, strict=True))

    def _pending(self, images: ImageInput) -> list[Pending]:
        return pending_images(images, self._config.preprocessing.reduce_above)

    def _class_named(self, name: str) -> str:
        return class_named(name, self.classes)


def load(folder: str | os.PathLike[str]) -> Model:
    """Open a model folder, offline. This runs no code from it and reads nothing outside it."""
    return Model(read_model(Path(folder).expanduser()), Path(folder))


def read_info(folder: str | os.PathLike[str]) -> Info:
    """Check a model folder and describe it, without building its networks."""
    config, scorecard, _ = read_description(Path(folder).expanduser())
    return describe(config, scorecard, Path(folder))
