"""The last stage: from a tested model to all that its folder holds."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from partwise import __version__
from partwise.analysis.review.review import report_section
from partwise.backbones.backbone import Backbone
from partwise.core.classifier import Illustrated
from partwise.core.console import log
from partwise.core.figures import Figure
from partwise.core.notices import Notice
from partwise.core.results import Edit
from partwise.core.seeding import seeded
from partwise.core.views import ViewChoice
from partwise.data.notices import data_notices
from partwise.inference.postprocessor import Part, TrainingSize
from partwise.report.exemplars import crop_strips, find_exemplars
from partwise.store.bundle import ModelBundle, Scorecard
from partwise.store.config import BackboneEntry, Config, Provenance, fingerprint
from partwise.store.folder import dump_weights
from partwise.training.baseline import Baseline
from partwise.training.calibration import Calibrated
from partwise.training.diagnostics.opinions import dump_opinions, out_of_fold
from partwise.training.diagnostics.profile import Profile
from partwise.training.diagnostics.shortcuts import find_suspects, shortcut_notices
from partwise.training.diagnostics.shortfalls import shortfalls
from partwise.training.fitting import Fit, Run
from partwise.training.history import History
from partwise.training.report.data import gather
from partwise.training.report.page import with_report
from partwise.training.scoring import Outcome

PRIVATE_CORRECTIONS = Notice(
    "private_corrections",
    "A private model keeps no paths, so it doesn't remember its corrections. An edit would go back "
    "to the data's own labels, and training on from it needs all of them again.",
    severity="minor",
)


@dataclass(frozen=True)
class Packing:
    """What goes into a model folder besides what was fitted."""

    data_path: Path | None
    private: bool
    baseline: Baseline
    names: Mapping[int, str] = field(default_factory=dict)
    history: History = field(default_factory=History)
    view: ViewChoice = field(default_factory=ViewChoice)
    caveats: Sequence[Notice] = ()  # from before the fit
    edits: tuple[Edit, ...] = ()  # These two come from a model that it went on from.
    ids_used: int = 0
    report: bool = True


def pack(run: Run, fit: Fit, model: Calibrated, outcome: Outcome, packing: Packing) -> ModelBundle:
    """Find each part's examples, look for shortcuts and write the report."""
    data, training, classifier = run.data, run.partition.training, model.engine.classifier
    config, shows_images = _config(run, model, packing), not packing.private
    figures: list[Figure] = []
    pretrained = run.plan.task.pretrained
    poor = shortfalls(outcome.metrics, packing.baseline.accuracy, pretrained=pretrained)
    caveats = [*poor, *packing.caveats, *model.caveats, *outcome.caveats()]
    if packing.private and data.dataset.corrections:
        caveats.append(PRIVATE_CORRECTIONS)
    with seeded(run.plan.seed, "report"):
        exemplars = find_exemplars(classifier, training, len(config.train_classes))
        if isinstance(classifier, Illustrated):
            unseen = outcome.scored.examples if outcome.scored else training
            figures, own = classifier.diagnose(
                training,
                unseen,
                fit.learner,
                show_images=shows_images,
                columns=data.dataset.columns,
            )
            caveats += own
    groups = data.dataset.groups if shows_images else None
    suspects = find_suspects(config.parts, classifier, exemplars, data.survey.clusters, groups)
    caveats += shortcut_notices(suspects)
    for caveat in caveats:
        log.warning("%s", caveat.message)
    # These were logged when the data were read.
    caveats += data_notices(data.dataset, data.survey, private=packing.private)

    backbone, references = data.encoder.backbone, model.engine.references
    messages, kinds = tuple(one.message for one in caveats), tuple(one.kind for one in caveats)
    config = replace(
        config,
        model_id=_model_id(config, dump_weights(fit.weights, backbone, references), backbone),
        provenance=replace(config.provenance, warnings=messages, warning_kinds=kinds),
    )
    name, accuracy, *means = packing.baseline
    scorecard = Scorecard(outcome.scored_on, outcome.metrics, name, accuracy, suspects, *means)
    shown = config.parts if shows_images else ()
    strips = crop_strips(exemplars, range(len(shown)), data)
    crops = {part.id: strip for part, strip in zip(shown, strips, strict=True)}
    trained = training.rows if packing.history.trained is None else packing.history.trained
    checks = [trial.check.rows for trial in run.partition.trials]
    history = replace(
        packing.history, checks=checks, fold_weights=fit.fold_weights, trained=trained
    )
    with seeded(run.plan.seed, "profile"):
        profile = Profile.of_training(
            config, training, model.unseen or training, model.outputs, data.survey.clusters
        )
    kept = history.to_tensors(data.survey.digests) | profile.to_tensors()
    bundle = ModelBundle(
        config, fit.weights, backbone, scorecard, crops, None, references, kept, packing.edits
    )
    opinions = None
    if shows_images and model.unseen and not config.multi_label:
        opinions = out_of_fold(config, data, model.unseen, model.outputs.scores)
        bundle = replace(bundle, opinions=dump_opinions(opinions.values()))
    if not packing.report:
        return bundle
    images = data.dataset.images if shows_images else None
    report = gather(bundle, exemplars, figures, outcome.scored, images)
    if images and opinions:
        report = replace(report, doubts=report_section(bundle, opinions, images))
    return with_report(bundle, report)


def _config(run: Run, model: Calibrated, packing: Packing) -> Config:
    plan, settings, backbone = run.plan, run.plan.settings, run.data.encoder.backbone
    if packing.private:
        settings = {key: _without_folders(value) for key, value in settings.items()}
    parts, size = (
        _named(model.postprocessor.parts, packing.names),
        TrainingSize.of(run.data.survey.sizes),
    )
    return Config(
        **vars(replace(model.postprocessor, parts=parts, training_size=size)),
        method=plan.method_name,
        preprocessing=run.data.encoder.preprocessing,
        backbone=BackboneEntry(settings["backbone"], backbone.normalisation) if backbone else None,
        input_shape=plan.task.input_shape,
        settings=settings,
        ids_used=packing.ids_used,
        provenance=Provenance(
            partwise_version=__version__,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            seed=plan.seed,
            data=None if packing.private or not packing.data_path else str(packing.data_path),
            training_images=len(run.partition.training),
            warnings=(),
            view=packing.view.naming(settings.get("backbone")),
            corrections=() if packing.private else run.data.dataset.corrections,
        ),
    )


def _model_id(config: Config, weights: bytes, backbone: Backbone | None) -> str:
    """Names what the model computes, so the same data, settings and seed give the same id."""
    tensors = [hashlib.sha256(weights).hexdigest(), backbone and backbone.digest]
    rule = [config.calibration.temperature, config.rejection and asdict(config.rejection)]
    rule += [asdict(config.labelling)] if config.labelling else []
    return fingerprint([*tensors, config.classes, asdict(config.preprocessing), *rule])[:12]


def _named(parts: Sequence[Part], names: Mapping[int, str]) -> tuple[Part, ...]:
    """Under their given names, or else under a default that none of those has."""
    taken = {names[part.id] for part in parts if part.id in names}
    return tuple(
        replace(
            part,
            name=names.get(part.id, f"component {part.id}" if part.name in taken else part.name),
        )
        for part in parts
    )


def _without_folders(setting: object) -> object:
    is_local_path = isinstance(setting, str) and Path(setting).expanduser().is_dir()
    return Path(str(setting)).name if is_local_path else setting
