"""The stage between fitting and calibrating that gives an anomaly model its threshold."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from partwise.core.console import log
from partwise.core.examples import Examples
from partwise.core.method import Weights
from partwise.decision.anomaly import Anomaly
from partwise.decision.thresholds import fit_alarm_threshold
from partwise.methods.anomaly.network import Novelty, Scoring
from partwise.training.anomaly.novelty import USUAL, WIDTH, fit_novelty, too_few_normal
from partwise.training.fitting import Fit, Run, Scored

FEWEST_VARIED, FAINT_SHARE = 20, 0.1
PRIVATE_BANK = (
    "This private model has no picture or path. It does keep the backbone's features of %d small "
    "regions of the normal images, from which their look could be roughly recovered."
)


def add_threshold(run: Run, fit: Fit, *, private: bool) -> Fit:
    """With a normal class, it also learns the bank of normal cells."""
    if not isinstance(decision := run.decision, Anomaly):
        return fit
    unseen, agreement = _unseen_agreement(run, fit)
    labels, clusters = unseen.labels.numpy(), run.data.survey.clusters[unseen.rows]
    normal, balance = decision.normal, _Balance()
    novelty: Weights = {}
    unusual = torch.zeros(len(unseen))
    if normal is not None:
        is_normal = unseen.labels == normal
        novelty = fit_novelty(run, normal, is_normal, fit.earlier_bank, private=private)
        unusual = Novelty(novelty).detection(novelty["novelty.unseen"])
        balance = _balance(agreement, is_normal, normal)
        if private:
            log.info(PRIVATE_BANK, len(novelty["novelty.bank"]))

    raised, offsets = decision.raises_alarm, np.zeros(len(decision.classes))
    offsets[-1] = balance.margin
    scores = Scoring.of(raised, offsets, balance.reach, balance.weight)(agreement, unusual).numpy()
    unusualness = decision.unusualness(scores)
    threshold, notices = fit_alarm_threshold(
        decision.targets, unusualness, raised[labels], clusters
    )
    # Scoring shrinks the scores to make room for the offsets, so this undoes that.
    offsets[~raised] += threshold * (1 + np.ptp(offsets))
    scoring = Scoring.of(raised, offsets, balance.reach, balance.weight)
    weights = {**fit.weights, **novelty, **scoring.state_dict(prefix="alarm.")}
    validated = Scored(unseen, scoring(agreement, unusual).numpy())
    return replace(fit, weights=weights, validated=validated, notices=notices)


def _unseen_agreement(run: Run, fit: Fit) -> tuple[Examples, Tensor]:
    """The held-out or out-of-fold images, and the components' scores for them."""
    if (unseen := run.partition.validation) is None:
        raise too_few_normal(0)
    if not fit.weights:
        return unseen, torch.zeros(len(unseen), 1)
    classifier = run.plan.restore(fit.weights)
    folds = [run.plan.restore(weights).module for weights in fit.fold_weights]
    validated = run.validate(classifier.module, folds)
    assert validated is not None
    return unseen, torch.from_numpy(validated.scores)


class _Balance(NamedTuple):
    """How the two kinds of evidence are joined, as methods/anomaly/network.py uses these."""

    weight: float = 0.0
    margin: float = 0.0
    reach: tuple[float, float] = (0.0, 0.0)


def _balance(agreement: Tensor, is_normal: Tensor, normal: int) -> _Balance:
    if agreement.shape[1] == 1:
        return _Balance(weight=1.0)
    leads = agreement.index_fill(1, torch.tensor(normal), -torch.inf).amax(1) - agreement[:, normal]
    usual, known = leads[is_normal].numpy(), leads[~is_normal].numpy()
    spread, (middle, highest) = (
        max(float(usual.std()), 0.01),
        np.quantile(usual, [0.5, USUAL]).tolist(),
    )
    odds = 2 * WIDTH * spread  # Both kinds of evidence then vary alike among normal images.
    # The lead that earns a name. Components respond to other kinds of defect too, but seldom more
    # than to the faintest known ones.
    named = highest + 2 * spread
    if len(known):
        named = max(named, float(np.quantile(known, 1 / (len(known) + 1))))
    weight, margin, floor = odds / (1 + odds), (named - highest) / 2, min(middle, 0.0)
    # A lone class whose components often miss it is a catch-all, and a faint lead earns its name.
    is_lone = agreement.shape[1] == 2 and len(known) >= FEWEST_VARIED
    if is_lone and (faint := float(np.quantile(known, FAINT_SHARE))) < named:
        margin = max(faint - highest, spread / 2) / 2
        named = max(faint, floor + margin)
    return _Balance(weight, (1 - weight) * margin, (floor, named - margin))
