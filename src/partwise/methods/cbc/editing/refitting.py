"""Refitting the reasoning after an edit, and changing as little of it as will do.

Left free, a refit spreads: a 9 that must lack the 4's pattern comes to need six other digits'
patterns, only to bring its score back into line with the other classes'.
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
# Both in balanced accuracy on the training images.
WORTH_WIDENING = 0.01
WORTH_LIGHTENING = 0.005
# What a hold may weigh against the rest of its class's reasoning. None weighs more than 1.
HOLD_WEIGHTS = (math.inf, 1 / 2, 1 / 4, 1 / 8)

Fitter = Callable[[Learner, Examples], object]


class Scope(NamedTuple):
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
    """Reweigh what the `classes` (a mask) use already, and the `freed` classes and positions.

    With `may_widen`, they may come to deny more, and then all reasoning may move, if that pays.
    """
    if not classes.any():
        return draft
    detections = _detections(draft, examples)
    draft = _with_bearable_holds(_without_bereft(draft), classes, detections)
    best, to_beat = draft, -1.0
    for scope in _scopes(draft, classes, freed):
        fit(learner := ReasoningRefit(draft, scope), detections)
        if (accuracy := _balanced_accuracy(result := learner.result(), detections)) > to_beat:
            best, to_beat = result, accuracy + WORTH_WIDENING
        if not may_widen or to_beat >= 1:
            break
    return best


class ReasoningRefit:
    """A learner for the reasoning alone, whose inputs are detections."""

    def __init__(self, draft: Draft, scope: Scope) -> None:
        self.draft, self.scope, self.network = draft, scope, draft.restore().network.reasoning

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
        for name, may_move in self.scope._asdict().items():
            values = self.network.get_parameter(name)
            values.copy_(values.where(may_move, self.draft.tensors[f"reasoning.{name}"]))


def _scopes(draft: Draft, classes: Tensor, freed: Sequence[tuple[int, int]]) -> Iterator[Scope]:
    """From the narrowest to the widest."""
    a, b = draft.tensors["reasoning.a"], draft.tensors["reasoning.b"]
    positive, negative = a, (1 - a) * b
    least = IN_USE_FROM * (positive + negative).amax((2, 3, 4), keepdim=True)
    needs, denies = positive > least, negative > least
    for label, position in freed:
        needs[label, :, position] = denies[label, :, position] = True
    unheld = (draft.tensors["held"] == FREE)[:, None, :, None, None]
    own = unheld & classes[:, None, None, None, None]
    yield Scope(own & needs, own & denies)
    yield Scope(own & needs, own & (denies | ~needs))
    yield Scope(unheld, unheld)


def _with_bearable_holds(draft: Draft, classes: Tensor, detections: Examples) -> Draft:
    """The holds of these classes, at the heaviest weight that costs little accuracy."""
    held = draft.tensors["held"].masked_fill(~classes[:, None], FREE)[:, None, :, None, None]
    present, absent = (held == STATES.index(state) for state in ("present", "absent"))
    if not (present | absent).any():
        return draft
    a, b = draft.tensors["reasoning.a"], draft.tensors["reasoning.b"]
    rest = ((a + (1 - a) * b) * (held == FREE)).sum(2, keepdim=True)
    weights = [(rest * factor).clamp_max(1).where(rest > 0, 1) for factor in HOLD_WEIGHTS]
    tried = [
        draft.changed(**{"reasoning.a": one.where(present, a), "reasoning.b": one.where(absent, b)})
        for one in weights
    ]
    scores = [_balanced_accuracy(one, detections) for one in tried]
    enough = max(scores) - WORTH_LIGHTENING
    return next(one for one, score in zip(tried, scores, strict=True) if score >= enough)


def _without_bereft(draft: Draft) -> Draft:
    """A class that has lost all its components starts by denying the others'."""
    a, b, allowed = (draft.tensors[f"reasoning.{name}"] for name in ("a", "b", "allowed"))
    bereft = ((a + b).flatten(1).sum(1) == 0)[:, None] & (draft.tensors["held"] == FREE)
    denying = b.masked_fill(bereft[:, None, :, None, None], 0.5)
    return draft.changed(**{"reasoning.b": denying, "reasoning.allowed": allowed | bereft})


@torch.no_grad()
def _detections(draft: Draft, examples: Examples) -> Examples:
    trained, sample = draft.restore(), draft.sample(examples)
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
