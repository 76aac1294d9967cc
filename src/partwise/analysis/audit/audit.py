"""`partwise audit`: a verdict and one page, for the person who must sign a model off."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from itertools import islice
from pathlib import Path

from partwise.analysis.audit import pictures
from partwise.analysis.audit.box_tests import BoxTests, run_box_tests
from partwise.analysis.audit.checks import answers, reasons
from partwise.analysis.audit.checks.data import check_data
from partwise.analysis.audit.checks.promises import check_promises
from partwise.analysis.audit.checks.verdict import summary, worst_first
from partwise.analysis.audit.doubts import find_doubts
from partwise.analysis.audit.masks import find_masks
from partwise.analysis.audit.results import Audit, Check
from partwise.backbones.preparation import PreparedData
from partwise.core.classifier import Classifier, Generative, Reasoned, unwrapped
from partwise.core.examples import Examples
from partwise.core.figures import ComponentPreview
from partwise.core.notices import Notice, Subject, log_notices
from partwise.core.results import Info, Suspect
from partwise.core.seeding import seeded
from partwise.data.notices import data_notices
from partwise.report.charts import trust_charts
from partwise.report.exemplars import crop_strips, find_exemplars
from partwise.report.pages import render
from partwise.store.bundle import ModelBundle
from partwise.training.diagnostics.shortcuts import find_suspects

DOUBTS_SHOWN = 16
MOST_TRAINING_IMAGES = 20_000


@seeded("audit")
def audit(
    bundle: ModelBundle, info: Info, data: PreparedData, source: Path | None, masks: Path | None
) -> Audit:
    decision, classifier, dataset = (
        bundle.decision,
        unwrapped(bundle.engine.classifier),
        data.dataset,
    )
    mask_files, unseen = find_masks(masks, data, decision.classes), data.unseen
    training = (data.training or unseen).sample(MOST_TRAINING_IMAGES)
    outputs, labels = bundle.engine.of_examples(unseen, "Scoring"), unseen.labels.numpy()
    groups, kinds = dataset.groups_and_kinds(unseen.rows)
    confidence = decision.confidences(outputs.scores)

    doubts = find_doubts(bundle, data, outputs)
    suspects, previews = _suspects(bundle, data)
    boxes = run_box_tests(bundle, data, unseen, mask_files)
    own, remembered = _caveats(data, boxes, info)
    bias = None
    if isinstance(classifier, Generative):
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
        caveats=(*own, *remembered),
        date=date.today().isoformat(),
        data=None if source is None else str(source),
        data_id=_data_id(data, unseen),
    )
    # Leaks and unreadable files have checks of their own.
    unjudged = [
        notice
        for notice in own
        if not (notice.is_about(Subject.LEAK) or notice.kind == "unreadable")
    ]
    checks = worst_first(
        [
            *answers.check_answers(result.metrics, float(confidence.mean())),
            *check_promises(decision, outputs, labels, groups),
            *_check_reasons(classifier, result, boxes),
            *check_data(bundle, data, result.doubtful_labels, [*unjudged, *remembered]),
        ]
    )
    result = replace(
        result, verdict=checks[0].verdict, summary=summary(checks, result.metrics), checks=checks
    )
    page = render(
        "analysis/audit/audit.html",
        audit=result,
        info=info,
        layout=dataset.layout,
        charts=trust_charts(decision, outputs.scores, labels),
        leaks=[
            found.message
            for found in data.survey.problems
            if found.is_about(Subject.LEAK) or found.kind == "conflicting_labels"
        ],
        shots=boxes.shots,
        doubted=[pictures.picture(data, row) for row in islice(doubts, DOUBTS_SHOWN)],
        previews=previews,
    )
    return replace(result, _page=page)


def _check_reasons(classifier: Classifier, found: Audit, boxes: BoxTests) -> Iterator[Check]:
    yield from reasons.check_pointing(found.pointing, boxes.masked)
    yield from reasons.check_hiding(found.faithfulness, boxes.judged)
    if isinstance(classifier, Reasoned):
        yield reasons.check_shortcuts(found.suspects)
    if found.bias is not None:
        yield reasons.check_bias(found.bias)


def _caveats(data: PreparedData, boxes: BoxTests, info: Info) -> tuple[list[Notice], list[Notice]]:
    """The warnings about these data, and the other ones that the model has kept."""
    found = data_notices(data.dataset, data.survey)
    own = [*(notice for notice in found if not notice.is_about(Subject.CLASSES)), *boxes.caveats]
    log_notices(own)
    kept = (
        notice
        for notice in info.caveats
        if notice not in own and not notice.is_about(Subject.BEHAVIOUR)
    )
    return own, [replace(one, message=f"In training: {one.message}") for one in kept]


def _suspects(
    bundle: ModelBundle, data: PreparedData
) -> tuple[tuple[Suspect, ...], list[ComponentPreview]]:
    """With their previews. Test images must not steer this list, on which a user will act."""
    config, classifier = bundle.config, bundle.engine.classifier
    if not (data.training and isinstance(unwrapped(classifier), Reasoned)):
        suspects = bundle.scorecard.suspects
        return suspects, [bundle.previews[one.id] for one in suspects]
    exemplars = find_exemplars(classifier, data.training, len(config.task.classes))
    clusters, groups, ids = data.survey.clusters, data.dataset.groups, list(bundle.previews)
    suspects = find_suspects(config.parts, classifier, exemplars, clusters, groups)
    strips = crop_strips(exemplars, [ids.index(one.id) for one in suspects], data)
    pairs = zip(suspects, strips, strict=True)
    return suspects, [replace(bundle.previews[one.id], crops=strip) for one, strip in pairs]


def _data_id(data: PreparedData, unseen: Examples) -> str:
    """The same for the same pictures and labels, whatever their names and order."""
    pairs = zip(data.survey.digests[unseen.rows], unseen.labels.tolist(), strict=True)
    entries = sorted(f"{digest.tobytes().hex()} {label}" for digest, label in pairs)
    return hashlib.sha256("\n".join(entries).encode()).hexdigest()[:12]
