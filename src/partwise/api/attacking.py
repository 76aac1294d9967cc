"""`partwise attack`: Sec. E.2.4 of the CBC paper, on any model."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from partwise.api.assessing import Assessed, Assessor
from partwise.api.studying import Study
from partwise.console import log
from partwise.errors import InputError
from partwise.findings import Robustness, StickerScore
from partwise.report import attack_page, charts
from partwise.results import Explanation
from partwise.store.config import Config, Policy, Rejection
from partwise.trust import rejection, robustness
from partwise.trust.attacks import NORMS
from partwise.trust.rejection import NEVER
from partwise.trust.robustness import Outcome
from partwise.trust.stickers import sticker_attack
from partwise.views import Figure

DIGIT_VALUES = 28 * 28
DIGITS_ATTACKED = 100
FEWEST_ATTACKED = 4
BACKBONE_EFFORT = 0.05
MOST_EFFORT = 1000
SHOWN = ("carlini-wagner", "pgd", "pointwise-l0")
# The paper's own thresholds, for a model that was saved without any.
PAPER_RULE = Rejection(Policy(), NEVER, NEVER, NEVER, paper_score=0.4, paper_gap=0.3)


def checked_budget(config: Config, limit: int | None, effort: float | None) -> tuple[int, float]:
    """By default, the images and the effort that keep an attack to minutes on a CPU."""
    if limit is not None and limit < 1:
        raise InputError(f"--limit must be at least 1, not {limit}.", kind="bad_setting")
    if effort is not None and not 0 < effort <= MOST_EFFORT:
        message = f"--effort must be above 0 and at most {MOST_EFFORT}, not {effort}."
        raise InputError(message, kind="bad_setting")
    if config.backbone is not None:
        return limit or FEWEST_ATTACKED, effort or BACKBONE_EFFORT
    cost = max(1, math.prod(config.input_shape) / DIGIT_VALUES)
    return limit or max(FEWEST_ATTACKED, round(DIGITS_ATTACKED / cost)), effort or 1.0


def attack(
    config: Config,
    assessor: Assessor,
    study: Study,
    explain: Callable[[Tensor, str], Explanation],
    limit: int,
    effort: float,
) -> Robustness:
    """`explain` takes pixels, and the class to compare their label with."""
    unseen, rule = study.unseen, config.rejection or PAPER_RULE
    sample = unseen.sample(limit)
    images, labels = sample.pixels[sample.rows], sample.labels
    log.info("Attacking %d %s images with an effort of %g", len(images), study.unseen_split, effort)
    victim = robustness.plain_victim(assessor.scores, images)
    outcomes = robustness.attack_all(list(NORMS), victim, images, labels, effort)
    guarded = {}
    if config.rejection is not None:
        log.info("Attacking the model together with its reject rule")
        harder = robustness.guarded_victim(assessor.of_pixels, rule, images)
        guarded = robustness.attack_all(robustness.AGAINST_THE_RULE, harder, images, labels, effort)
    stuck = sticker_attack(victim, images, labels, effort)
    stickers = robustness.checked(victim, images, labels, stuck, "l0")

    clean = assessor.of_examples(unseen, "Scoring clean images")
    right = clean.scores.argmax(axis=1) == unseen.labels.numpy()
    adversarial = _assess(
        assessor, torch.cat([one.images[one.fooled] for one in outcomes.values()])
    )
    groups = {
        "right answers": (clean.scores[right], clean.familiar[right]),
        "wrong answers": (clean.scores[~right], clean.familiar[~right]),
        "adversarial images": (adversarial.scores, adversarial.familiar),
    }
    result = Robustness(
        model_id=config.model_id,
        scored_on=study.unseen_split,
        images=len(images),
        effort=effort,
        accuracy=float((stickers.distances > 0).float().mean()),
        attacks=tuple(robustness.table_one(outcomes)),
        against_reject_rule=tuple(robustness.table_one(guarded)),
        score_threshold=rule.paper_score,
        gap_threshold=rule.paper_gap,
        rules=tuple(robustness.table_two(rule, groups.values())),
        stickers=_sticker_score(config, assessor, stickers),
        certificates_broken=_broken(assessor, images, {**outcomes, "stickers": stickers}),
    )
    shown = {name: outcomes[name] for name in SHOWN} | {"stickers": stickers}
    truths = [config.classes[label] for label in labels]
    figures = _distributions({name: scores for name, (scores, _) in groups.items()})
    return replace(
        result, _page=attack_page(result, figures, _pairs(shown, images, truths, explain))
    )


@torch.no_grad()
def _assess(assessor: Assessor, images: Tensor) -> Assessed:
    if not len(images):
        return Assessed(np.zeros((0, 2)), np.zeros(0))
    columns = zip(*map(assessor.of_pixels, images.split(16)), strict=True)
    scores, familiar = (torch.cat(column).numpy() for column in columns)
    return Assessed(scores, familiar)


def _sticker_score(config: Config, assessor: Assessor, outcome: Outcome) -> StickerScore:
    reasons = _assess(assessor, outcome.images[outcome.fooled]).reasons(config)
    return StickerScore(
        images=int((outcome.distances > 0).sum()),
        fooled=int(outcome.fooled.sum()),
        rejected=0 if reasons is None else int((reasons != "").sum()),
    )


@torch.no_grad()
def _broken(assessor: Assessor, images: Tensor, outcomes: Mapping[str, Outcome]) -> int | None:
    """Adversarial images that lie inside a certified radius. There must be none."""
    radii = None if assessor.backbone else assessor.classifier.certify(images)
    if radii is None:
        return None
    return sum(
        int((one.fooled & ((one.images - images).flatten(1).norm(dim=1) <= radii)).sum())
        for one in outcomes.values()
    )


def _distributions(scores: Mapping[str, np.ndarray]) -> list[Figure]:
    """Fig. 19."""
    measured = {name: rejection.best_and_gap(one) for name, one in scores.items()}
    caption = "The further the right answers lie from the others, the better a rule can part them."
    return [
        charts.histograms(title, caption, axis, {name: one[i] for name, one in measured.items()})
        for i, (title, axis) in enumerate((("The winner's score", "score"), ("The gap", "gap")))
    ]


def _pairs(
    outcomes: Mapping[str, Outcome],
    images: Tensor,
    truths: list[str],
    explain: Callable[[Tensor, str], Explanation],
) -> list[tuple[str, Explanation, Explanation]]:
    """Fig. 5: for each attack its median success, explained before and after."""
    pairs = []
    for name, outcome in outcomes.items():
        rows = outcome.fooled.nonzero().flatten()
        if len(rows):
            row = int(rows[outcome.distances[rows].median(0).indices])
            after = explain(outcome.images[row], truths[row])
            title = (
                f"{name}, at an {NORMS.get(name, 'l0').upper().replace('INF', '∞')} distance of "
            )
            title += f"{outcome.distances[row]:.3g}"
            pairs.append((title, explain(images[row], after.label), after))
    return pairs
