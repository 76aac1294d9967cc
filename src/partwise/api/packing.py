"""From a finished fit to all that a model folder holds."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from torch import Tensor

from partwise import __version__
from partwise.api.abstaining import fit_references
from partwise.api.assessing import Assessed, Assessor, measure_assessed
from partwise.api.exemplars import crop_strips, sight
from partwise.api.fitting import Fitter, Scored, scored
from partwise.api.reporting import render_report
from partwise.api.suspecting import find_suspects, shortcut_warnings
from partwise.backbones.backbone import Backbone
from partwise.console import log
from partwise.data import Dataset, Preprocessing, Survey
from partwise.editing.history import History
from partwise.method import Classifier, Learner
from partwise.store.config import (
    BackboneEntry,
    Calibration,
    Config,
    Part,
    Policy,
    Provenance,
    Rejection,
    fingerprint,
)
from partwise.store.folder import Contents, Scorecard, dump_weights
from partwise.training.loop import seeded
from partwise.trust.calibration import fit_temperature
from partwise.trust.rejection import fit_rejection
from partwise.wording import quoted

FEW_TO_CALIBRATE = 50
FEW_TO_SCORE = 5


@dataclass(frozen=True)
class Packer:
    fitter: Fitter
    method_name: str
    dataset: Dataset
    survey: Survey
    data_path: Path | None
    preprocessing: Preprocessing
    backbone: Backbone | None
    policy: Policy
    private: bool

    def pack(
        self,
        weights: Mapping[str, Tensor],
        history: History,
        baseline: tuple[str | None, float | None],
        *,
        learner: Learner | None = None,
        names: Mapping[int, str] | None = None,
    ) -> Contents:
        """Calibrate, fit the reject rule, score, find each part's examples and write the report."""
        fitter, clusters = self.fitter, self.survey.clusters
        training, test = fitter.partition.training, fitter.partition.test
        restore = partial(fitter.method.restore, fitter.recipe, fitter.task)
        classifier, folds = restore(weights), [restore(own).module for own in history.fold_weights]
        validated = fitter.validate(classifier.module, folds)
        assessor = Assessor(classifier, self.backbone, references=None)

        unseen = validated or scored(classifier.module, training, "Calibrating")
        with seeded(fitter.seed, "references"):
            references, familiar = fit_references(assessor, training, unseen, clusters)
        rule, broken_promises = fit_rejection(unseen.scores, familiar, unseen.labels, self.policy)
        config = self._config(
            classifier, self._calibrate(unseen, validated is not None), rule, names or {}
        )

        outcome, found = validated, Assessed(unseen.scores, familiar)
        if test:
            found = replace(assessor, references=references).of_examples(test, "Testing")
            outcome = Scored(test, found.scores)
        metrics = measure_assessed(config, found, outcome.labels) if outcome else None

        with seeded(fitter.seed, "report"):
            sightings = sight(classifier, training, len(config.classes))
            shown = outcome.examples if outcome else training
            review = classifier.review(training, shown, learner, show_images=not self.private)
        groups = None if self.private else self.dataset.groups
        suspects = tuple(
            one.suspect
            for one in find_suspects(config, classifier, training, clusters, groups, sightings)
        )
        scorecard = Scorecard("test" if test else "validation", metrics, *baseline, suspects)
        caveats = (*_caveats(config.calibration, scorecard), *broken_promises, *review.warnings)
        caveats += tuple(shortcut_warnings(suspects))
        for caveat in caveats:
            log.warning("%s", caveat)
        config = replace(
            config,
            model_id=self._model_id(config, dump_weights(weights, self.backbone, references)),
            provenance=replace(config.provenance, warnings=caveats),
        )

        crops = {} if self.private else crop_strips(sightings, list(classifier.ids))
        checks = [trial.check.rows for trial in fitter.partition.trials]
        kept = replace(history, checks=checks).to_tensors(self.survey.digests)
        contents = Contents(
            config, weights, self.backbone, scorecard, crops, None, references, kept
        )
        images = None if self.private else self.dataset.images
        report = render_report(contents, classifier, sightings, review.figures, outcome, images)
        return replace(contents, report=report)

    def _calibrate(self, used: Scored, is_unseen: bool) -> Calibration:
        temperature, images = fit_temperature(used.scores, used.labels), len(used.labels)
        if not is_unseen:
            return Calibration(temperature, "training", images)
        uses_folds = self.fitter.partition.uses_folds
        return Calibration(temperature, "out-of-fold" if uses_folds else "held-out", images)

    def _config(
        self,
        classifier: Classifier,
        calibration: Calibration,
        rule: Rejection,
        names: Mapping[int, str],
    ) -> Config:
        fitter, backbone = self.fitter, None
        settings = asdict(fitter.recipe)  # type: ignore[call-overload]
        if self.private:
            settings = {key: _without_folders(value) for key, value in settings.items()}
        if self.backbone is not None:
            backbone = BackboneEntry(settings["backbone"], self.backbone.normalisation)
        return Config(
            method=self.method_name,
            classes=fitter.task.classes,
            preprocessing=self.preprocessing,
            backbone=backbone,
            input_shape=fitter.task.input_shape,
            settings=json.loads(json.dumps(settings)),  # As it will be after loading.
            parts=_parts(classifier, names),
            calibration=calibration,
            model_id="",
            provenance=Provenance(
                partwise_version=__version__,
                created=datetime.now(UTC).isoformat(timespec="seconds"),
                seed=fitter.seed,
                data=None if self.private or not self.data_path else str(self.data_path),
                training_images=len(fitter.partition.training),
                warnings=(),
            ),
            rejection=rule,
        )

    def _model_id(self, config: Config, weights: bytes) -> str:
        """Names what the model computes, so the same data, settings and seed give the same id."""
        return fingerprint(
            [
                hashlib.sha256(weights).hexdigest(),
                self.backbone and self.backbone.digest,
                config.classes,
                asdict(config.preprocessing),
                config.calibration.temperature,
                config.rejection and asdict(config.rejection),
            ]
        )[:12]


def _parts(classifier: Classifier, names: Mapping[int, str]) -> tuple[Part, ...]:
    """Under their given names, or else under a default that none of those has."""
    taken = {names[part] for part in classifier.ids if part in names}
    return tuple(
        Part(part, names.get(part, f"component {part}" if default in taken else default))
        for part, default in zip(classifier.ids, classifier.default_names(), strict=True)
    )


def _caveats(calibration: Calibration, scorecard: Scorecard) -> list[str]:
    """A warning for each figure that can't be trusted."""
    caveats = []
    if calibration.fitted_on == "training":
        caveats.append(
            "No image could be held out, so confidence and the reject rule were fitted on the "
            "training images. Confidence will be too high."
        )
    elif calibration.images < FEW_TO_CALIBRATE:
        caveats.append(
            f"Confidence rests on only {calibration.images} unseen images, so it is rough."
        )
    if scorecard.metrics is not None:
        counts = {name: one.images for name, one in scorecard.metrics.per_class.items()}
        if few := [name for name, images in counts.items() if images < FEW_TO_SCORE]:
            caveats.append(
                f"Fewer than {FEW_TO_SCORE} {scorecard.scored_on} images stand behind the figures "
                f"for {quoted(few)}, so those can't be trusted."
            )
    return caveats


def _without_folders(setting: object) -> object:
    is_local_path = isinstance(setting, str) and Path(setting).expanduser().is_dir()
    return Path(str(setting)).name if is_local_path else setting
