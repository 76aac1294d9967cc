"""Refitting the reasoning after an edit, while changing as few of its weights as possible.

An unconstrained refit spreads the edit. If a 9 is made to lack the 4's pattern, it comes to need
six other digits' patterns, only to bring its score back into line with the other classes'.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from partwise.core.examples import Examples
from partwise.core.learner import Learner, Stage
from partwise.core.method import STATES
from partwise.methods.cbc.editing.draft import FREE, Draft
from partwise.methods.cbc.nn.network import pool
from partwise.methods.cbc.training.learner import build_loss

STEPS = 300
RATE = 0.01
BATCH = 64
IN_USE_FROM = 0.1  # of the largest weight in a class's reasoning
LEAST_GAIN = 0.01  # in balanced training accuracy, for which more weights may change
TOLERATED_LOSS = 0.005  # of the same, for which a hold keeps a larger weight
# A hold's weight, as a multiple of the rest of its class's reasoning. The product is capped at 1.
HOLD_WEIGHTS = (math.inf, 1 / 2, 1 / 4, 1 / 8)

Fitter = Callable[[Learner, Examples], object]


class Trainable(NamedTuple):
    """Which entries of the reasoning's parameters may move."""

    a: Tensor
    b: Tensor


def refitted(
    draft: Draft,
    examples: Examples,
    fit: Fitter,
    classes: Tensor,
    *,
    freed: Sequence[tuple[int, int]] = (),
    may_widen: bool = False,
) -> Draft:
    """Refit the weights that the `classes` (a mask) already use, and the `freed` ones.

    `freed` are pairs of a class and a component's position. With `may_widen`, two wider refits are
    tried: the classes may require more components absent, and then all weights may change.
    """
    if not classes.any():
        return draft
    detections = _detections(draft, examples)
    draft = _with_bearable_holds(_with_empty_classes_restarted(draft), classes, detections)
    best, to_beat = draft, -1.0
    for mask in _masks(draft, classes, freed):
        fit(learner := ReasoningRefit(draft, mask), detections)
        if (accuracy := _balanced_accuracy(result := learner.result(), detections)) > to_beat:
            best, to_beat = result, accuracy + LEAST_GAIN
        if not may_widen or to_beat >= 1:
            break
    return best


class ReasoningRefit:
    """A learner for the reasoning alone, whose inputs are detections."""

    def __init__(self, draft: Draft, mask: Trainable) -> None:
        self.draft, self.mask, self.network = draft, mask, draft.restore().network.reasoning

    def start(self, examples: Examples) -> None:
        self._project()

    def stages(self, examples: Examples) -> Sequence[Stage]:
        recipe, reasoning = self.draft.recipe, self.network
        weights = examples.class_weights(len(reasoning.a), recipe.balance)
        stage = Stage(
            epochs=max(1, min(20, round(STEPS * BATCH / len(examples)))),
            batch_size=BATCH,
            optimizer=torch.optim.Adam([reasoning.a, reasoning.b], RATE),
            schedule="cosine",
            loss=build_loss(recipe.loss, recipe.margins[-1], recipe, weights),
            after_step=self._project,
        )
        return [stage]

    def result(self) -> Draft:
        return self.draft.changed(**self.network.state_dict(prefix="reasoning."))

    @torch.no_grad()
    def _project(self) -> None:
        self.network.project_()
        for name, may_move in self.mask._asdict().items():
            values = self.network.get_parameter(name)
            values.copy_(values.where(may_move, self.draft.tensors[f"reasoning.{name}"]))


def _masks(draft: Draft, classes: Tensor, freed: Sequence[tuple[int, int]]) -> Iterator[Trainable]:
    """From the narrowest to the widest."""
    a, b = draft.tensors["reasoning.a"], draft.tensors["reasoning.b"]
    positive, negative = a, (1 - a) * b
    least = IN_USE_FROM * (positive + negative).amax((2, 3, 4), keepdim=True)
    needs, forbids = positive > least, negative > least
    for label, position in freed:
        needs[label, :, position] = forbids[label, :, position] = True
    unheld = (draft.tensors["held"] == FREE)[:, None, :, None, None]
    in_classes = unheld & classes[:, None, None, None, None]
    yield Trainable(in_classes & needs, in_classes & forbids)
    yield Trainable(in_classes & needs, in_classes & (forbids | ~needs))
    yield Trainable(unheld, unheld)


def _with_bearable_holds(draft: Draft, classes: Tensor, detections: Examples) -> Draft:
    """Give the holds of these classes the largest weight that costs little accuracy."""
    held = draft.tensors["held"].masked_fill(~classes[:, None], FREE)[:, None, :, None, None]
    present, absent = (held == STATES.index(state) for state in ("present", "absent"))
    if not (present | absent).any():
        return draft
    a, b = draft.tensors["reasoning.a"], draft.tensors["reasoning.b"]
    rest = ((a + (1 - a) * b) * (held == FREE)).sum(2, keepdim=True)
    weights = [(rest * factor).clamp_max(1).where(rest > 0, 1) for factor in HOLD_WEIGHTS]
    trials = [
        draft.changed(**{"reasoning.a": w.where(present, a), "reasoning.b": w.where(absent, b)})
        for w in weights
    ]
    scores = [_balanced_accuracy(trial, detections) for trial in trials]
    enough = max(scores) - TOLERATED_LOSS
    return next(trial for trial, score in zip(trials, scores, strict=True) if score >= enough)


def _with_empty_classes_restarted(draft: Draft) -> Draft:
    """A class that has lost all its components starts by requiring the others' to be absent."""
    a, b, allowed = (draft.tensors[f"reasoning.{name}"] for name in ("a", "b", "allowed"))
    empty = ((a + b).flatten(1).sum(1) == 0)[:, None] & (draft.tensors["held"] == FREE)
    denying = b.masked_fill(empty[:, None, :, None, None], 0.5)
    return draft.changed(**{"reasoning.b": denying, "reasoning.allowed": allowed | empty})


@torch.no_grad()
def _detections(draft: Draft, examples: Examples) -> Examples:
    trained, sample = draft.restore(), draft.sample(examples).focused()
    detect, pooling = trained.module.detect, trained.network.pooling

    def detected(batch: Examples) -> Sequence[Tensor]:
        return pool(detect(batch.read()), pooling)[:1]

    (detections,) = sample.collect(32, detected, "Detecting components")
    return replace(sample, inputs=detections, rows=np.arange(len(sample)))


@torch.no_grad()
def _balanced_accuracy(draft: Draft, detections: Examples) -> float:
    reasoning, labels = draft.restore().network.reasoning, detections.labels
    (scores,) = detections.collect(512, lambda batch: [reasoning(batch.read())])
    if detections.multi_label:
        weights = detections.class_weights(labels.shape[1], balance=1).gather(0, labels.long())
        return float(weights[(scores >= 0.5) == labels].sum() / weights.sum())
    answers = scores.argmax(1)
    return float(((answers == labels) / labels.bincount()[labels]).sum()) / len(labels.unique())
