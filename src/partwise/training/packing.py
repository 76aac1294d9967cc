"""The last stages, which training and retraining share: from a fit to a whole model."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from partwise import __version__
from partwise.backbones.backbone import Backbone
from partwise.core.classifier import Classifier, Illustrated, shows_drawings
from partwise.core.figures import Figure
from partwise.core.naming import named_parts
from partwise.core.notices import Notice, log_notice
from partwise.core.outputs import Part
from partwise.core.results import Edit
from partwise.core.seeding import seeded
from partwise.core.views import ViewChoice
from partwise.data.camera import CameraRange
from partwise.data.duplicates import image_keys
from partwise.data.notices import data_notices
from partwise.data.spec import DataSpec
from partwise.inference.postprocessor import TrainingSize
from partwise.report.exemplars import crop_strips, find_exemplars
from partwise.report.traversals import real_traversals
from partwise.store.bundle import ModelBundle
from partwise.store.config import BackboneEntry, Config, Provenance, fingerprint
from partwise.store.history import History
from partwise.store.scorecard import Scorecard
from partwise.store.serialisation import dump_weights
from partwise.training.baseline import Baseline
from partwise.training.calibration import Calibrated, Outcome, calibrate, score_model
from partwise.training.diagnostics.opinions import dump_opinions, out_of_fold
from partwise.training.diagnostics.profile import Profile
from partwise.training.diagnostics.shortcuts import find_suspects, shortcut_notices
from partwise.training.diagnostics.shortfalls import shortfalls
from partwise.training.fitting import Fit, Run
from partwise.training.report.data import gather
from partwise.training.report.page import with_report
from partwise.training.rounding import with_rounding
from partwise.training.threshold import add_threshold

PRIVATE_CORRECTIONS = Notice(
    "private_corrections",
    "A private model keeps no paths, so it doesn't remember your corrections. An edit would use "
    "the uncorrected labels. When you train this model further, give all corrections again.",
    severity="minor",
)


@dataclass(frozen=True)
class Packing:
    """What goes into a model besides what was fitted."""

    data: DataSpec
    private: bool
    report: bool
    baseline: Baseline
    view: ViewChoice
    notices: Sequence[Notice] = ()  # from before the fit
    mm_per_pixel: float | None = None
    # Only retraining sets the rest.
    named: Sequence[Part] = ()  # the parent's, with any new names
    history: History = field(default_factory=History)  # `finish` adds the folds and the profile
    edits: tuple[Edit, ...] = ()
    ids_used: int = 0
    trained_as: Provenance | None = None  # the parent's, after an edit that didn't train


def finish(run: Run, fit: Fit, packing: Packing) -> ModelBundle:
    """Set the threshold, calibrate, test, look for shortcuts and draw the report."""
    fit = add_threshold(run, fit, private=packing.private)
    model = with_rounding(run, calibrate(run, fit))
    outcome = score_model(run, model)
    data, shows_images = run.data, not packing.private
    classifier, config = model.engine.classifier, _config(run, model, packing)
    with seeded(run.plan.seed, "report"):
        training, classes = run.partition.training, len(run.plan.task.classes)
        exemplars = find_exemplars(classifier, training, classes, data.survey.clusters)
        figures, diagnosed = _diagnosed(run, fit, classifier, outcome, shows_images=shows_images)
        gallery, has_concepts = None, any(part.typical for part in config.parts)
        if has_concepts and shows_images and not shows_drawings(classifier):
            gallery, traversals = real_traversals(exemplars, data, config.classes)
            figures += traversals
    groups = data.dataset.groups if shows_images else None
    suspects = find_suspects(config.parts, classifier, exemplars, data.survey.clusters, groups)
    notices = [*model.notices, *outcome.notices(), *diagnosed, *shortcut_notices(suspects)]
    backbone, references = data.encoder.backbone, model.engine.references
    model_id = _model_id(config, dump_weights(fit.weights, backbone, references), backbone)
    name, accuracy, *means = packing.baseline
    shown = config.parts if shows_images else ()
    strips = crop_strips(exemplars[: len(shown)], data)
    opinions = {}
    if shows_images and model.unseen:
        opinions = out_of_fold(model.decision, data, model.unseen, model.outputs.scores)
    bundle = ModelBundle(
        replace(config, model_id=model_id, notices=_notices(run, outcome, packing, notices)),
        fit.weights,
        backbone,
        Scorecard(outcome.scored_on, outcome.metrics, name, accuracy, suspects, *means),
        crops={part.id: strip for part, strip in zip(shown, strips, strict=True)},
        report=None,
        references=references,
        history=_history(run, fit, model, packing.history),
        edits=packing.edits,
        opinions=dump_opinions(opinions.values()) if opinions else None,
        gallery=gallery,
    )
    if not packing.report:
        return bundle
    dataset = data.dataset if shows_images else None
    return with_report(
        bundle, gather(bundle, exemplars, figures, model, outcome, dataset, opinions)
    )


def _diagnosed(
    run: Run, fit: Fit, classifier: Classifier, outcome: Outcome, *, shows_images: bool
) -> tuple[list[Figure], list[Notice]]:
    if not isinstance(classifier, Illustrated):
        return [], []
    training, columns = run.partition.training, run.data.dataset.columns
    unseen = outcome.scored.examples if outcome.scored else training
    return classifier.diagnose(
        training, unseen, fit.learner, show_images=shows_images, columns=columns
    )


def _notices(
    run: Run, outcome: Outcome, packing: Packing, found: list[Notice]
) -> tuple[Notice, ...]:
    """The notices that are saved with the model: each once, and the most serious first."""
    data, remedies = run.data, run.remedies(packing.view.candidates)
    baseline = packing.baseline.accuracy
    weaknesses = shortfalls(outcome.metrics, baseline, remedies, run.decision.targets)
    forgets = [PRIVATE_CORRECTIONS] if packing.private and packing.data.corrections else []
    data_problems = list(data_notices(data.dataset, data.survey, private=packing.private))
    notices = dict.fromkeys([*weaknesses, *packing.notices, *found, *forgets, *data_problems])
    for notice in notices:
        if notice not in data_problems:  # Those were logged when the data were read.
            log_notice(notice)
    return tuple(notices)


def _history(run: Run, fit: Fit, model: Calibrated, earlier: History) -> History:
    keys, training = image_keys(run.data.survey.digests), run.partition.training
    trained = keys[training.rows] if earlier.trained is None else earlier.trained
    with seeded(run.plan.seed, "profile"):
        unseen, clusters = model.unseen or training, run.data.survey.clusters
        profile = Profile.of_training(model.decision, training, unseen, model.outputs, clusters)
    return replace(
        earlier,
        trained=trained,
        inherited=np.setdiff1d(earlier.inherited, trained),
        validated=[keys[fold.validation.rows] for fold in run.partition.folds],
        fold_weights=fit.fold_weights,
        profile=profile.to_tensors(),
    )


def _config(run: Run, model: Calibrated, packing: Packing) -> Config:
    """The config without its model id and notices, which are computed from it."""
    plan, settings, backbone = run.plan, run.plan.settings, run.data.encoder.backbone
    if packing.private:
        settings = {key: _without_folders(value) for key, value in settings.items()}
    earlier = packing.trained_as
    return Config(
        model_id="",
        parts=named_parts(model.engine.classifier.previews(), packing.named),
        decision=model.decision,
        training_size=TrainingSize.of(run.data.survey.sizes),
        cameras=_cameras(run),
        mm_per_pixel=packing.mm_per_pixel,
        method=plan.method_name,
        preprocessing=run.data.encoder.preprocessing,
        backbone=BackboneEntry(settings["backbone"], backbone.normalisation) if backbone else None,
        input_shape=plan.task.input_shape,
        settings=settings,
        data=packing.data.without_paths() if packing.private else packing.data,
        ids_used=packing.ids_used,
        provenance=Provenance(
            partwise_version=__version__,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            seed=plan.seed,
            training_images=earlier.training_images if earlier else len(run.partition.training),
            view=packing.view.naming(settings.get("backbone")),
            hardware=earlier.hardware if earlier else _hardware(run),
        ),
    )


def _hardware(run: Run) -> str:
    processes = run.data.workspace.processes
    is_mixed = run.data.is_rough or run.plan.fits_in_bfloat16(processes)
    precision = "mixed precision (bfloat16)" if is_mixed else "full precision (float32)"
    shared = f", by {processes.size} processes" * (processes.size > 1)
    return f"{processes.device.type.upper()}, in {precision}{shared}"


def _cameras(run: Run) -> CameraRange:
    to, cameras = run.data.encoder.preprocessing, run.data.survey.cameras
    learned = set(cameras[run.partition.learned_rows])
    return CameraRange.of(learned, (to.channels, to.height, to.width), is_tiled=bool(to.tiles))


def _model_id(config: Config, weights: bytes, backbone: Backbone | None) -> str:
    """A digest of what the model computes: the same data, settings and seed give the same id."""
    tensors = [hashlib.sha256(weights).hexdigest(), backbone and backbone.digest]
    return fingerprint([*tensors, config.preprocessing.identity, asdict(config.decision)])[:12]


def _without_folders(setting: object) -> object:
    is_local_path = isinstance(setting, str) and Path(setting).expanduser().is_dir()
    return Path(str(setting)).name if is_local_path else setting
