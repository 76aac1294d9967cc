"""`partwise attack`: Sec. E.2.4 of the CBC paper, on any model."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from partwise.analysis.attack import robustness
from partwise.analysis.attack.attacks import NORMS, require_foolbox
from partwise.analysis.attack.results import Robustness, StickerScore
from partwise.analysis.attack.robustness import AttackOutcome, attack_all, checked
from partwise.analysis.attack.stickers import sticker_attack
from partwise.backbones.preparation import PreparedData
from partwise.backbones.preprocessing import as_image
from partwise.core.classifier import Certifiable
from partwise.core.console import log
from partwise.core.errors import bad_setting
from partwise.core.figures import Figure
from partwise.core.outputs import Outputs
from partwise.core.wording import argument
from partwise.decision.base import Decision
from partwise.decision.palette import Palette
from partwise.decision.single_label import SingleLabel
from partwise.inference.engine import InputImage
from partwise.inference.torch_engine import TorchEngine
from partwise.report import charts
from partwise.report.explanations import previews_in
from partwise.report.pages import render
from partwise.report.short_explanation import ShortExplanation
from partwise.store.bundle import ModelBundle
from partwise.store.config import Config

DIGIT_VALUES = 28 * 28
DIGITS_ATTACKED = 100
FEWEST_ATTACKED = 4
BACKBONE_EFFORT = 0.05
MOST_EFFORT = 1000
SHOWN = ("carlini-wagner", "pgd", "pointwise-l0")


def checked_budget(config: Config, limit: int | None, effort: float | None) -> tuple[int, float]:
    """The number of images and the effort. The defaults keep an attack to minutes on a CPU."""
    require_foolbox()
    if limit is not None and limit < 1:
        raise bad_setting(f"{argument('limit')} must be at least 1, not {limit}.")
    if effort is not None and not 0 < effort <= MOST_EFFORT:
        message = f"{argument('effort')} must be above 0 and at most {MOST_EFFORT}, not {effort}."
        raise bad_setting(message)
    if config.backbone is not None:
        return limit or FEWEST_ATTACKED, effort or BACKBONE_EFFORT
    cost = max(1, math.prod(config.input_shape) / DIGIT_VALUES)
    return limit or max(FEWEST_ATTACKED, round(DIGITS_ATTACKED / cost)), effort or 1.0


def attack(bundle: ModelBundle, data: PreparedData, limit: int, effort: float) -> Robustness:
    config, engine = bundle.config, bundle.engine
    unseen, decision, rule = data.unseen, config.decision, config.decision.abstention
    assert isinstance(decision, SingleLabel)
    sample = unseen.sample(limit)
    images, labels = sample.pixels[sample.rows], sample.labels
    log.info("Attacking %d %s images with an effort of %g", len(images), data.unseen_split, effort)
    victim = robustness.plain_victim(engine.scores, images)
    outcomes = attack_all(list(NORMS), victim, images, labels, effort)
    guarded = {}
    if rule.is_fitted:
        log.info("Attacking the model together with its reject rule")
        with_rule = robustness.guarded_victim(engine.assess, decision, images)
        guarded = attack_all(robustness.AGAINST_THE_RULE, with_rule, images, labels, effort)
    stuck = sticker_attack(victim, images, labels, effort)
    stickers = checked(victim, images, labels, stuck, "l0")

    clean = engine.of_examples(unseen, "Scoring clean images")
    right = clean.scores.argmax(axis=1) == unseen.labels.numpy()
    adversarial = torch.cat([outcome.adversarial for outcome in outcomes.values()])
    groups = {
        "right answers": clean[right],
        "wrong answers": clean[~right],
        "adversarial images": _assess(engine, adversarial),
    }
    attacked = int((stickers.distances > 0).sum())
    rejected = decision.reject_reasons(_assess(engine, stickers.adversarial)) != ""
    result = Robustness(
        model_id=config.model_id,
        scored_on=data.unseen_split,
        images=len(images),
        effort=effort,
        accuracy=float((stickers.distances > 0).float().mean()),
        attacks=tuple(robustness.table_one(outcomes)),
        against_reject_rule=tuple(robustness.table_one(guarded)),
        score_threshold=rule.paper_score,
        gap_threshold=rule.paper_gap,
        rules=tuple(robustness.table_two(decision, groups.values())),
        stickers=StickerScore(attacked, len(rejected), int(rejected.sum())),
        certificates_broken=_broken_certificates(engine, images, [*outcomes.values(), stickers]),
    )
    shown = {name: outcomes[name] for name in SHOWN} | {"stickers": stickers}
    pairs = list(_pairs(bundle, shown, images, labels))
    page = render(
        "analysis/attack/attack.html",
        result=result,
        charts=_distributions(decision, groups),
        pairs=pairs,
        previews=previews_in(explanation for _, *both in pairs for explanation in both),
    )
    return replace(result, _page=page)


def _assess(engine: TorchEngine, images: Tensor) -> Outputs:
    if not len(images):
        return engine.of_pixels(torch.zeros(1, *images.shape[1:]))[:0]
    return Outputs.join([engine.of_pixels(batch) for batch in images.split(16)])


@torch.no_grad()
def _broken_certificates(
    engine: TorchEngine, images: Tensor, outcomes: Iterable[AttackOutcome]
) -> int | None:
    """Count the adversarial images that lie inside a certified radius. There must be none."""
    if engine.encoder.backbone or not isinstance(engine.classifier, Certifiable):
        return None
    radii = torch.as_tensor(_assess(engine, images).radii)
    distances = ((found, (found.images - images).flatten(1).norm(dim=1)) for found in outcomes)
    return sum(int((found.fooled & (l2 <= radii)).sum()) for found, l2 in distances)


def _distributions(decision: Decision, groups: Mapping[str, Outputs]) -> list[Figure]:
    """Fig. 19: histograms of the winning score and of the gap, for each group of answers."""
    measured = {name: decision.margins(outputs.scores) for name, outputs in groups.items()}
    caption = "The less the right answers overlap the others, the better a reject rule works."
    return [
        charts.histograms(
            title, caption, axis, {name: margins[i] for name, margins in measured.items()}
        )
        for i, (title, axis) in enumerate((("The best score", "score"), ("The gap", "gap")))
    ]


def _pairs(
    bundle: ModelBundle, outcomes: Mapping[str, AttackOutcome], images: Tensor, labels: Tensor
) -> Iterator[tuple[str, ShortExplanation, ShortExplanation]]:
    """Fig. 5: each attack's success of median distance, explained before and after the attack."""

    def explained(pixels: Tensor, against: int) -> ShortExplanation:
        shown = as_image(pixels)  # Only for show: rounding to 8 bits could undo the attack.
        outputs = bundle.engine.explain([InputImage(None, shown.size, pixels)], against)
        explanation = bundle.config.explanation(None, outputs, against)
        palette = Palette.of(bundle.decision)
        return ShortExplanation(explanation, shown, shown.size, bundle.previews, palette)

    for name, outcome in outcomes.items():
        if len(rows := outcome.fooled.nonzero().flatten()):
            row = int(rows[outcome.distances[rows].median(0).indices])
            after = explained(outcome.images[row], int(labels[row]))
            before = explained(images[row], bundle.decision.index(after.explanation.label))
            norm = NORMS.get(name, "l0").upper().replace("INF", "∞")
            yield f"{name}, at an {norm} distance of {outcome.distances[row]:.3g}", before, after
