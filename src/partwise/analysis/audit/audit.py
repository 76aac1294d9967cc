"""`partwise audit`: a verdict and one page, for the person who must sign a model off."""

import hashlib
from dataclasses import replace
from datetime import date
from itertools import islice
from pathlib import Path

from partwise.analysis.audit import caveats
from partwise.analysis.audit.box_tests import display_image, run_box_tests
from partwise.analysis.audit.checks import reasons
from partwise.analysis.audit.checks.answers import check_answers
from partwise.analysis.audit.checks.confidence import check_confidence
from partwise.analysis.audit.checks.data import (
    check_labels,
    check_skipped,
    check_unseen,
    check_warnings,
)
from partwise.analysis.audit.checks.targets import check_targets
from partwise.analysis.audit.checks.verdict import summary, worst_first
from partwise.analysis.audit.doubts import find_doubts
from partwise.analysis.audit.results import Audit
from partwise.backbones.preparation import PreparedData
from partwise.core.classifier import BiasChecked, Reasoned, unwrapped
from partwise.core.examples import Examples
from partwise.core.figures import ComponentPreview
from partwise.core.method import Editable
from partwise.core.notices import Subject, log_notices
from partwise.core.results import Info, Suspect
from partwise.core.seeding import seeded
from partwise.report.charts import trust_charts
from partwise.report.exemplars import crop_strips, find_exemplars
from partwise.report.pages import render
from partwise.store.bundle import ModelBundle
from partwise.training.diagnostics.shortcuts import find_suspects

DOUBTS_SHOWN = 16
MOST_TRAINING_IMAGES = 20_000


@seeded("audit")
def audit(bundle: ModelBundle, info: Info, data: PreparedData, source: Path | None) -> Audit:
    decision, dataset = bundle.decision, data.dataset
    classifier = unwrapped(bundle.engine.classifier)
    unseen = data.unseen
    training = (data.training or unseen).sample(MOST_TRAINING_IMAGES)
    outputs = bundle.engine.settled(data, unseen, decision, "Scoring")
    labels = unseen.labels.numpy()
    groups, kinds = dataset.groups_and_kinds(unseen.rows)

    doubts = find_doubts(bundle, data, outputs)
    suspects, previews = _suspects(bundle, data)
    boxes = run_box_tests(bundle, data, unseen)
    notices = caveats.about_data(data) + boxes.notices
    log_notices(notices)
    from_training = caveats.from_training(bundle, data, notices)
    bias = None
    if isinstance(classifier, BiasChecked):
        bias = tuple(classifier.check_bias(training, dataset.columns))
    result = Audit(
        model_id=bundle.config.model_id,
        scored_on=data.unseen_split,
        metrics=decision.metrics(outputs, labels, groups, kinds),
        doubtful_labels=tuple(doubts.values()),
        faithfulness=boxes.faithfulness,
        pointing=boxes.pointing,
        suspects=suspects,
        bias=bias,
        caveats=(*notices, *from_training),
        date=date.today().isoformat(),
        data=None if source is None else str(source),
        data_id=_data_id(data, unseen),
    )
    # Leaks and unreadable files have checks of their own.
    readable = (notice for notice in notices if notice.kind != "unreadable")
    unjudged = [notice for notice in readable if not notice.is_about(Subject.LEAK)]
    is_calibrated = decision.is_calibrated  # Two checks go by confidence, which may mean nothing.
    can_ban = isinstance(bundle.method, Editable)
    checks = worst_first(
        *check_answers(result.metrics, decision.targets),
        *([check_confidence(decision, outputs, labels, groups)] if is_calibrated else []),
        *check_targets(decision, outputs, labels, groups),
        *reasons.check_pointing(boxes.pointing, boxes.masked, can_ban=can_ban),
        *reasons.check_hiding(boxes.faithfulness, boxes.judged, boxes.boxless),
        *([reasons.check_shortcuts(suspects)] if isinstance(classifier, Reasoned) else []),
        *([] if bias is None else [reasons.check_bias(bias)]),
        check_unseen(bundle, data),
        check_skipped(data),
        *([check_labels(result.doubtful_labels, data)] if is_calibrated else []),
        check_warnings([*unjudged, *from_training]),
    )
    result = replace(
        result, verdict=checks[0].verdict, summary=summary(checks, result.metrics), checks=checks
    )
    leaks = [
        found.message
        for found in data.survey.problems
        if found.is_about(Subject.LEAK) or found.kind == "conflicting_labels"
    ]
    page = render(
        "analysis/audit/audit.html",
        audit=result,
        info=info,
        layout=dataset.layout,
        has_splits=data.unseen_split != "train",
        ungrouped=len(unseen) if groups is None else int((groups == "").sum()),
        remarks=caveats.not_yet_told(result.caveats, checks, leaks),
        charts=trust_charts(decision, outputs.scores, labels),
        leaks=leaks,
        examples=boxes.examples,
        doubted=[display_image(data, row) for row in islice(doubts, DOUBTS_SHOWN)],
        previews=previews,
    )
    return replace(result, _page=page)


def _suspects(
    bundle: ModelBundle, data: PreparedData
) -> tuple[tuple[Suspect, ...], list[ComponentPreview]]:
    """Suspects and their previews. Users edit by this list, so test images must not steer it."""
    config, classifier = bundle.config, bundle.engine.classifier
    if not (data.training and isinstance(unwrapped(classifier), Reasoned)):
        suspects = bundle.scorecard.suspects
        return suspects, [bundle.previews[suspect.id] for suspect in suspects]
    clusters, groups, ids = data.survey.clusters, data.dataset.groups, list(bundle.previews)
    exemplars = find_exemplars(classifier, data.training, len(config.task.classes), clusters)
    suspects = find_suspects(config.parts, classifier, exemplars, clusters, groups)
    strips = crop_strips([exemplars[ids.index(suspect.id)] for suspect in suspects], data)
    pairs = zip(suspects, strips, strict=True)
    return suspects, [replace(bundle.previews[found.id], crops=strip) for found, strip in pairs]


def _data_id(data: PreparedData, unseen: Examples) -> str:
    """A hash of the tested images and their labels, which ignores their names and order."""
    pairs = zip(data.survey.digests[unseen.rows], unseen.labels.tolist(), strict=True)
    entries = sorted(f"{digest.tobytes().hex()} {label}" for digest, label in pairs)
    return hashlib.sha256("\n".join(entries).encode()).hexdigest()[:12]
