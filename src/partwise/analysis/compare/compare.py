"""`partwise compare`: what a new model fixed and broke, on the same images as the old one."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
from scipy.stats import binom

from partwise.analysis.compare.page import Changed, draw_page
from partwise.analysis.compare.results import ClassChange, Comparison
from partwise.analysis.unlabelled import ScoredImages, read_images
from partwise.core.console import log
from partwise.core.errors import InputError
from partwise.core.intervals import CONFIDENCE
from partwise.core.notices import Notice, log_notices
from partwise.core.processes import ProcessGroup
from partwise.core.wording import counted, percent, quoted
from partwise.data.names import TRAIN, VALIDATION, casefold
from partwise.data.notices import require_usable
from partwise.data.spec import DataRequest
from partwise.data.surveying import clusters_of
from partwise.inference.inputs import Pending
from partwise.store.bundle import ModelBundle


def compare(old: ModelBundle, new: ModelBundle, request: DataRequest) -> Comparison:
    if old.decision.multi_label != new.decision.multi_label:
        message = "One of these models gives an image one label and the other several."
        raise InputError(f"{message} Run `evaluate` on each instead.", kind="multi_label")
    dataset, spec = new.config.open_data(request)
    split = dataset.evaluation_split
    rows = dataset.rows(split)
    if old.decision.normal is None:  # Otherwise any other class is a kind of defect.
        dataset.labels_for(list(dict.fromkeys(old.config.classes + new.config.classes)), rows)
    log.info("Comparing on %s of the %s", _images(len(rows), split), dataset.layout)
    require_usable(dataset.problems, skip_bad=False)
    log_notices(dataset.problems)

    limit = max(old.engine.reduce_above, new.engine.reduce_above)
    images = [Pending.from_set(dataset.images, row, limit) for row in rows.tolist()]
    first = _read(old, images, skip_bad=spec.skip_bad)
    rows, images = rows[first.positions], [images[position] for position in first.positions]
    second = _read(new, images, skip_bad=False)
    truths = np.array([dataset.given_label_of(row) for row in rows])
    was, is_now = _right(old, first, truths), _right(new, second, truths)
    gains = is_now.astype(int) - was
    groups = clusters_of(first.keys, None if dataset.groups is None else dataset.groups[rows])
    p_value = paired_p_value(gains, groups)

    if dataset.multi_label:  # Each label is a yes or no about every image.
        changes = {
            name: _change(_given(old, first, name) == has, _given(new, second, name) == has)
            for name, has in zip(dataset.classes, dataset.labels[rows].T, strict=True)
        }
    else:
        names = np.unique(truths).tolist()
        changes = {name: _change(was[truths == name], is_now[truths == name]) for name in names}
    per_class = dict(
        sorted(changes.items(), key=lambda item: item[1].new_accuracy - item[1].old_accuracy)
    )
    notices = [*_notices("old", old, first, changes, split)]
    notices += _notices("new", new, second, changes, split)
    log_notices(notices)
    # The surest changes first: close calls flip between any two runs.
    old_confidence = old.decision.confidences(first.outputs.scores)
    new_confidence = new.decision.confidences(second.outputs.scores)
    order = np.argsort(-(old_confidence + new_confidence), kind="stable")
    fixed, broken = (
        [Changed(images[at], str(truths[at])) for at in order[gains[order] == sign]]
        for sign in (1, -1)
    )
    return Comparison(
        old_model_id=old.config.model_id,
        new_model_id=new.config.model_id,
        scored_on=split,
        images=len(rows),
        old_accuracy=float(was.mean()),
        new_accuracy=float(is_now.mean()),
        fixed=tuple(changed.image.path or "" for changed in fixed),
        broken=tuple(changed.image.path or "" for changed in broken),
        p_value=p_value,
        summary=_summary(len(fixed), len(broken), _images(len(rows), split), p_value, per_class),
        per_class=per_class,
        old_rejected_share=_rejected_share(old, first),
        new_rejected_share=_rejected_share(new, second),
        caveats=tuple(notices),
        skipped=first.failures,
        _draw=partial(draw_page, old, new, fixed, broken),
    )


def paired_p_value(gains: np.ndarray, groups: np.ndarray) -> float:
    """`gains` are 1 for a fixed image, −1 for a broken one, and else 0. `groups` are numbers.

    If the models were equally good, each group's total would be as likely to have the other sign.
    This is the exact two-sided sign-flip test of their sum. Without groups, it is McNemar's test.
    """
    totals = np.abs(np.bincount(groups, gains)).astype(int)
    chances = np.ones(1)  # The distribution of the sum of the positive totals.
    for size, count in zip(*np.unique(totals[totals > 0], return_counts=True), strict=True):
        group_sums = np.zeros(size * count + 1)
        group_sums[::size] = binom.pmf(np.arange(count + 1), count, 0.5)
        chances = np.convolve(chances, group_sums)
    sums = 2 * np.arange(len(chances)) - totals.sum()
    return min(1.0, float(chances[np.abs(sums) >= abs(gains.sum())].sum()))


def _read(model: ModelBundle, images: Sequence[Pending], *, skip_bad: bool) -> ScoredImages:
    """Score in float32, so that the answers match `predict` and training's test figures."""
    return read_images(model, images, ProcessGroup(model.processes.device), skip_bad=skip_bad)


def _right(model: ModelBundle, scored: ScoredImages, truths: np.ndarray) -> np.ndarray:
    """Whether each answer is right. Compared by name, since the models' classes may differ."""
    decision, is_right = model.decision, np.zeros(len(truths), bool)
    for name in set(truths):
        if (truth := decision.answer_named(name)) is not None:
            answers = decision.answers(scored.outputs.scores[truths == name])
            is_right[truths == name] = decision.agrees(answers, truth[None])
    return is_right


def _given(model: ModelBundle, scored: ScoredImages, label: str) -> np.ndarray:
    """Whether each image gets this label. None does if the model doesn't know it."""
    is_label = np.array([casefold(name) == casefold(label) for name in model.config.classes])
    return np.asarray(model.decision.answers(scored.outputs.scores) @ is_label)


def _rejected_share(model: ModelBundle, scored: ScoredImages) -> float:
    return float((model.decision.reject_reasons(scored.outputs) != "").mean())


def _change(was: np.ndarray, is_now: np.ndarray) -> ClassChange:
    fixed, broken = int((is_now & ~was).sum()), int((was & ~is_now).sum())
    return ClassChange(len(was), float(was.mean()), float(is_now.mean()), fixed, broken)


def _notices(
    side: str, model: ModelBundle, scored: ScoredImages, classes: Iterable[str], split: str
) -> Iterator[Notice]:
    if unknown := [name for name in classes if model.decision.answer_named(name) is None]:
        message = (
            f"The {side} model has no class {quoted(unknown)}, so those images count as wrong."
        )
        yield Notice("unknown_class", message)
    if split != VALIDATION and (seen := int(model.history.knows(scored.keys).sum())):
        yield Notice(
            "leak",
            f"At least {seen:,} of these images were used to make the {side} model, so its figures "
            "are too good. Compare on images that neither model has seen.",
        )


def _images(count: int, split: str) -> str:
    return counted(count, "image" if split == TRAIN else f"{split} image")


def _summary(
    fixed: int, broken: int, images: str, p_value: float, per_class: dict[str, ClassChange]
) -> str:
    if not fixed and not broken:
        return f"On {images}, the two models are right and wrong in the same places."
    chance = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    verdict = f"A difference of this size could be chance ({chance})."
    if p_value < 1 - CONFIDENCE:
        verdict = f"It is significantly {'better' if fixed > broken else 'worse'} ({chance})."
    summary = f"The new model broke {broken:,} and fixed {fixed:,} of {images}. {verdict}"
    name, worst = next(iter(per_class.items()))
    if worst.new_accuracy < worst.old_accuracy:
        shares = f"from {percent(worst.old_accuracy)} to {percent(worst.new_accuracy)}"
        summary += f" Accuracy fell most for '{name}', {shares}."
    return summary
