"""Tables 1 and 2 of the CBC paper, from attacks whose every result is checked again here."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.analysis.attack.attacks import NORMS, STAND_INS, Victim, distance, run_attack
from partwise.analysis.attack.results import AttackScore, RuleScore
from partwise.core.console import track
from partwise.core.outputs import Outputs
from partwise.decision.base import Decision
from partwise.decision.single_label import SingleLabel

Assess = Callable[[Tensor], tuple[Tensor, Tensor]]  # images to scores and familiarity

THRESHOLDS = {"l2": 1.5, "linf": 0.3, "l0": 12.0}  # The paper's, which were chosen for MNIST.
AGAINST_THE_RULE = ("deepfool-l2", "carlini-wagner", "boundary", "pgd")
TYPICAL_LOGIT_GAP = 5.0
VALUES_PER_BATCH = 200 * 28 * 28
STARTS = 8


@dataclass(frozen=True)
class AttackOutcome:
    """One attack's images. A distance is 0 if already wrong, and infinite if the attack failed."""

    images: Tensor
    distances: Tensor

    @property
    def fooled(self) -> Tensor:
        return self.distances.isfinite() & (self.distances > 0)

    @property
    def adversarial(self) -> Tensor:
        return self.images[self.fooled]


def plain_victim(score: Callable[[Tensor], Tensor], images: Tensor) -> Victim:
    scale = _scale(score, images)
    return lambda tried, _labels: score(tried) * scale


def guarded_victim(assess: Assess, decision: SingleLabel, images: Tensor) -> Victim:
    """The model with its reject rule: an attack needs a wrong answer that is also accepted."""
    scale = _scale(lambda tried: assess(tried)[0], images)

    def victim(tried: Tensor, labels: Tensor) -> Tensor:
        scores, familiar = assess(tried)
        is_true = F.one_hot(labels, scores.shape[1]).bool()
        wrong = decision.answers(scores.masked_fill(is_true, -torch.inf), torch)
        rule, margins = decision.abstention, decision.margins(scores, torch, wrong)
        slack = rule.reject_margin(margins, torch).minimum(familiar - rule.min_familiarity)
        return torch.where(is_true, (margins.best - slack)[:, None], scores) * scale

    return victim


def attack_all(
    names: Sequence[str], victim: Victim, images: Tensor, labels: Tensor, effort: float
) -> dict[str, AttackOutcome]:
    size = max(2, VALUES_PER_BATCH // images[0].numel())
    wrong = is_mistaken(victim, images, labels)
    starts = images[torch.randperm(len(images))[:STARTS]]
    batches = [rows for rows in (~wrong).nonzero().flatten().split(size) if len(rows)]
    found = {name: images.clone() for name in names}
    jobs = [(name, rows) for name in names for rows in batches]
    for name, rows in track(jobs, "Attacking", len(jobs)):
        found[name][rows] = run_attack(
            name, victim, images[rows], labels[rows], starts=starts, effort=effort
        )
    return {
        name: checked(victim, images, labels, tried, NORMS[name]) for name, tried in found.items()
    }


def checked(
    victim: Victim, images: Tensor, labels: Tensor, tried: Tensor, norm: str
) -> AttackOutcome:
    """Count a success only if its values are from 0 to 1, and it fools the victim once more."""
    valid = ((tried >= 0) & (tried <= 1)).flatten(1).all(1) & is_mistaken(victim, tried, labels)
    distances = distance(tried, images, norm).where(valid, math.inf)
    return AttackOutcome(tried, distances.masked_fill(is_mistaken(victim, images, labels), 0))


@torch.no_grad()
def is_mistaken(victim: Victim, images: Tensor, labels: Tensor) -> Tensor:
    batches = zip(images.split(32), labels.split(32), strict=True)
    return torch.cat([victim(*batch).argmax(1) for batch in batches]) != labels


def table_one(outcomes: Mapping[str, AttackOutcome]) -> list[AttackScore]:
    """Each attack, and after each norm's attacks their worst case for every image."""
    rows = []
    for norm, threshold in THRESHOLDS.items():
        by_attack = {name: outcomes[name].distances for name in outcomes if NORMS[name] == norm}
        if by_attack:
            by_attack["worst-case"] = torch.stack(list(by_attack.values())).amin(0)
        for name, distances in by_attack.items():
            median = float(np.median(distances.numpy()))
            score = AttackScore(
                attack=name,
                norm=norm,
                median_distance=median if math.isfinite(median) else None,
                threshold=threshold,
                threshold_accuracy=float((distances > threshold).float().mean()),
                success=float(distances.isfinite().float().mean()),
                algorithm=STAND_INS.get(name),
            )
            rows.append(score)
    return rows


def table_two(decision: Decision, groups: Iterable[Outputs]) -> list[RuleScore]:
    """`groups` are the right, wrong and adversarial answers."""
    columns, rule = [], decision.abstention
    for group in groups:
        best, gaps, *_ = decision.margins(group.scores)
        low, narrow = best < rule.paper_score, gaps < rule.paper_gap
        rejected = decision.reject_reasons(group) != ""
        verdicts = (low, narrow, low | narrow, low & narrow, rejected)
        columns.append([float(flags.mean()) if len(flags) else None for flags in verdicts])
    names = ("probability", "gap", "probability or gap", "probability and gap", "the model's own")
    return [RuleScore(*row) for row in zip(names, *columns, strict=True)]


@torch.no_grad()
def _scale(score: Callable[[Tensor], Tensor], images: Tensor) -> float:
    """A factor that turns scores into logits that neither saturate a softmax nor vanish in it."""
    first, second = score(images[:32]).double().topk(2).values.T
    return TYPICAL_LOGIT_GAP / max(float(np.median((first - second).numpy())), 1e-3)
