"""The stage between fitting and calibrating: weigh the evidence, and set the alarm."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from partwise.core.console import log
from partwise.core.seeding import seeded
from partwise.decision.anomaly import Anomaly
from partwise.decision.base import Decision
from partwise.decision.thresholds import fit_alarm_threshold
from partwise.methods.anomaly.classifier import PATCHES
from partwise.methods.anomaly.network import NORMAL_QUANTILE, WIDTH, Novelty, Scoring
from partwise.training.fitting import Fit, Run, Scored
from partwise.training.loop import score
from partwise.training.normality.stage import too_few_normal

PRIVATE_BANK = (
    "This private model keeps no picture or path. It does keep the backbone's features of %d "
    "small regions of the good parts, from which someone could roughly reconstruct how those "
    "look."
)
# Of the gap between good parts and faint known defects. The folds measure it, and the final
# model's components respond a little differently.
SLACK = 0.05
COMPARED_IMAGES = 128
FAINT_DEFECTS = 3  # of the known ones, which may fall short of their own name
LEAST_SPREAD, USUAL_SPREAD = 0.01, 0.08  # of the components' scores among good parts


def add_threshold(run: Run, fit: Fit, *, private: bool) -> Fit:
    """Add the alarm threshold to the weights and, with a normal class, the bank of its cells."""
    if not isinstance(decision := run.decision, Anomaly):
        return fit
    if (unseen := run.partition.validation) is None:
        raise too_few_normal(0)
    validated = run.validate_fit(fit) if fit.weights else None  # None with only a normal class
    agreement = torch.from_numpy(validated.scores) if validated else torch.zeros(len(unseen), 1)
    labels, clusters = unseen.labels.numpy(), run.data.survey.clusters[unseen.rows]
    normal, balance = decision.normal, _Balance()
    novelty = dict(run.novelty)
    unusual = torch.zeros(len(unseen))
    if normal is not None:
        unusual = Novelty(novelty).detection(novelty["novelty.unseen"])
        agreement = _as_the_final_model(run, fit, agreement, normal)
        balance = _balance(agreement, unseen.has(normal), normal)
        if private:
            novelty.pop(PATCHES, None)
            log.info(PRIVATE_BANK, len(novelty["novelty.bank"]))

    raised, offsets = decision.raises_alarm, np.zeros(len(decision.classes))
    offsets[-1] = balance.margin
    scores = Scoring.of(raised, offsets, balance.reach, balance.weight)(agreement, unusual).numpy()
    unusualness, is_defect = decision.unusualness(scores), raised[labels]
    threshold, notices = fit_alarm_threshold(decision.targets, unusualness, is_defect, clusters)
    # Scoring shrinks the scores to make room for the offsets, so this undoes that.
    offsets[~raised] += threshold * (1 + np.ptp(offsets))
    scoring = Scoring.of(raised, offsets, balance.reach, balance.weight)
    weights = {**fit.weights, **novelty, **scoring.state_dict(prefix="alarm.")}
    validated = Scored(unseen, scoring(agreement, unusual).numpy())
    return replace(fit, weights=weights, validated=validated, notices=notices)


def with_range(decision: Decision, fit: Fit) -> Decision:
    """Tell a decision that has a threshold how far from it the scores can lie."""
    if not isinstance(decision, Anomaly):
        return decision
    return replace(decision, unusualness_range=Scoring(fit.weights).unusualness_range())


def _as_the_final_model(run: Run, fit: Fit, agreement: Tensor, normal: int) -> Tensor:
    """Move each fold's scores of unseen good parts to where the final model would have them.

    From a few defects, each fold learns components that respond to good parts at a level of their
    own. Pooled as they are, the scores would vary more than in use, and raise the threshold. The
    two models are compared on good parts that both trained on.
    """
    if not fit.fold_weights:
        return agreement
    final, folds, moved = run.plan.restore(fit.weights).module, run.learning.folds, []
    of_folds = agreement.split([len(fold.validation) for fold in folds])
    for fold, weights, unseen in zip(folds, fit.fold_weights, of_folds, strict=True):
        with seeded(run.plan.seed, "comparing"):
            shared = fold.train.of_class(normal).sample(COMPARED_IMAGES)
        models = (run.plan.restore(weights).module, final)
        here, there = (score(model, shared, "Comparing folds") for model in models)
        scale = (there.std(0, correction=0) + LEAST_SPREAD) / (
            here.std(0, correction=0) + LEAST_SPREAD
        )
        as_final = there.mean(0) + scale * (unseen - here.mean(0))
        moved.append(as_final.clamp(0, 1).where(fold.validation.has(normal)[:, None], unseen))
    return torch.cat(moved)


class _Balance(NamedTuple):
    """How components and novelty are combined. methods/anomaly/network.py has the formulas."""

    weight: float = 0.0
    margin: float = 0.0
    reach: tuple[float, float] = (0.0, 0.0)


def _balance(agreement: Tensor, is_normal: Tensor, normal: int) -> _Balance:
    if agreement.shape[1] == 1:
        return _Balance(weight=1.0)
    leads = agreement.index_fill(1, torch.tensor(normal), -torch.inf).amax(1) - agreement[:, normal]
    usual, known = leads[is_normal].numpy(), leads[~is_normal].numpy()
    spread = max(float(usual.std()), LEAST_SPREAD)
    median, highest = np.quantile(usual, [0.5, NORMAL_QUANTILE]).tolist()
    # Components and novelty then vary alike among normal images. Components that hardly vary don't
    # get all the weight for that, since they know only some kinds of defect.
    odds = 2 * WIDTH * max(spread, USUAL_SPREAD)
    naming_lead = max(highest + 2 * spread, _faint_lead(known, highest))
    # What `unusual` takes from the components: enough to set a defect apart from good parts.
    reach = min(median, 0.0), highest + min((naming_lead - highest) / 2, 4 * spread)
    weight = odds / (1 + odds)
    return _Balance(weight, (1 - weight) * (naming_lead - reach[1]), reach)


def _faint_lead(known: np.ndarray, of_good_parts: float) -> float:
    """The lead over the normal class that nearly all new defects of the known kinds reach.

    Components respond to unknown kinds too, but seldom so strongly. With few defects it is the
    folds' median, since a fold that lacks one of them responds far less than the final model.
    """
    if not len(known):
        return of_good_parts
    faint = float(np.quantile(known, min(0.5, FAINT_DEFECTS / (len(known) + 1))))
    logits = np.arctanh(np.clip([faint, of_good_parts], -0.999, 0.999))  # Leads level off near 1.
    return float(np.tanh(logits @ [1 - SLACK, SLACK]))
