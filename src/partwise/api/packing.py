"""From a finished fit to all that a model folder holds."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from partwise import __version__
from partwise.api.exemplars import crop_strips, sight
from partwise.api.fitting import Fitter, Scored, scored
from partwise.api.reporting import render_report
from partwise.backbones.backbone import Backbone
from partwise.console import log
from partwise.data import Dataset, Preprocessing
from partwise.method import Classifier, Learner
from partwise.store.config import BackboneEntry, Calibration, Config, Part, Provenance, fingerprint
from partwise.store.folder import Contents, Scorecard, dump_weights
from partwise.training.loop import seeded
from partwise.trust.calibration import fit_temperature
from partwise.trust.metrics import measure
from partwise.wording import quoted

FEW_TO_CALIBRATE = 50
FEW_TO_SCORE = 5


@dataclass(frozen=True)
class Packer:
    fitter: Fitter
    method_name: str
    dataset: Dataset
    data_path: Path | None
    preprocessing: Preprocessing
    backbone: Backbone | None
    private: bool

    def pack(
        self, learner: Learner, validated: Scored | None, baseline: tuple[str | None, float | None]
    ) -> Contents:
        """Calibrate, score, find each part's examples and write the report."""
        fitter, classes = self.fitter, self.fitter.task.classes
        training, test = fitter.partition.training, fitter.partition.test
        weights = fitter.method.weights(learner)
        classifier = fitter.method.restore(fitter.recipe, fitter.task, weights)

        calibration = self._calibrate(classifier, validated)
        outcome = scored(classifier.module, test, "Testing") if test else validated
        metrics = None
        if outcome is not None:
            metrics = measure(outcome.scores, outcome.labels, classes, calibration.temperature)
        scorecard = Scorecard("test" if test else "validation", metrics, *baseline)
        with seeded(fitter.seed, "report"):
            sightings = sight(classifier, training, len(classes))
            unseen = outcome.examples if outcome else training
            review = classifier.review(training, unseen, learner, show_images=not self.private)
        caveats = [*_caveats(calibration, scorecard), *review.warnings]
        for caveat in caveats:
            log.warning("%s", caveat)
        config = self._config(classifier, calibration, caveats)
        config = replace(
            config, model_id=self._model_id(config, dump_weights(weights, self.backbone))
        )

        crops = {} if self.private else crop_strips(sightings, list(classifier.ids))
        contents = Contents(config, weights, self.backbone, scorecard, crops, report=None)
        images = None if self.private else self.dataset.images
        report = render_report(contents, classifier, sightings, review.figures, outcome, images)
        return replace(contents, report=report)

    def _calibrate(self, classifier: Classifier, validated: Scored | None) -> Calibration:
        partition = self.fitter.partition
        used = validated or scored(classifier.module, partition.training, "Calibrating")
        temperature, images = fit_temperature(used.scores, used.labels), len(used.labels)
        if validated is None:
            return Calibration(temperature, "training", images)
        return Calibration(
            temperature, "out-of-fold" if partition.uses_folds else "held-out", images
        )

    def _config(
        self, classifier: Classifier, calibration: Calibration, caveats: list[str]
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
            parts=tuple(map(Part, classifier.ids, classifier.default_names())),
            calibration=calibration,
            model_id="",
            provenance=Provenance(
                partwise_version=__version__,
                created=datetime.now(UTC).isoformat(timespec="seconds"),
                seed=fitter.seed,
                data=None if self.private or not self.data_path else str(self.data_path),
                training_images=len(fitter.partition.training),
                warnings=tuple(caveats),
            ),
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
            ]
        )[:12]


def _caveats(calibration: Calibration, scorecard: Scorecard) -> list[str]:
    """A warning for each figure that can't be trusted."""
    caveats = []
    if calibration.fitted_on == "training":
        caveats.append(
            "No image could be held out, so confidence was calibrated on the training images "
            "and will be too high."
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
