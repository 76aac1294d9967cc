"""The stage between fitting and calibrating: an anomaly model's novelty and its threshold."""

import hashlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from partwise.backbones.grid import Grid
from partwise.backbones.whitening import Whitening
from partwise.core.console import log, track
from partwise.core.errors import InputError
from partwise.core.examples import Examples, Mapped, joined
from partwise.core.intervals import count_groups
from partwise.core.method import Weights
from partwise.core.seeding import seeded
from partwise.decision.anomaly import Anomaly
from partwise.decision.thresholds import fit_alarm_threshold
from partwise.methods.anomaly.bank import Cells, build_bank, image_novelty, novelty_maps
from partwise.methods.anomaly.network import Novelty, Scoring
from partwise.methods.anomaly.pictures import pack_patches
from partwise.training.fitting import Fit, Run, Scored

PRIVATE_BANK = (
    "This private model has no picture or path. It does keep the backbone's features of %d small "
    "regions of the normal images, from which their look could be roughly recovered."
)
FEWEST_NORMAL = 4
FEWEST_VARIED = 20  # known defects, to tell that their class is a catch-all
FAINT_SHARE = 0.1  # The quantile of their leads that counts as faint.
NORMAL_QUANTILE = 0.95  # The share of normal images that have no unusual region.
WIDTH = 2.0  # Of the detection's sigmoid, in standard deviations of normal images' novelty.


def add_threshold(run: Run, fit: Fit, *, private: bool) -> Fit:
    """Add the alarm threshold to the weights and, with a normal class, the bank of its cells."""
    if not isinstance(decision := run.decision, Anomaly):
        return fit
    if (unseen := run.partition.validation) is None:
        raise _too_few_normal(0)
    validated = run.validate_fit(fit) if fit.weights else None  # None with only a normal class
    agreement = torch.from_numpy(validated.scores) if validated else torch.zeros(len(unseen), 1)
    labels, clusters = unseen.labels.numpy(), run.data.survey.clusters[unseen.rows]
    normal, balance = decision.normal, _Balance()
    novelty: Weights = {}
    unusual = torch.zeros(len(unseen))
    if normal is not None:
        is_normal = unseen.labels == normal
        novelty = _fit_novelty(run, normal, is_normal, fit.earlier_bank, private=private)
        unusual = Novelty(novelty).detection(novelty["novelty.unseen"])
        balance = _balance(agreement, is_normal, normal)
        if private:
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
    spread = max(float(usual.std()), 0.01)
    median, highest = np.quantile(usual, [0.5, NORMAL_QUANTILE]).tolist()
    odds = 2 * WIDTH * spread  # Components and novelty then vary alike among normal images.
    # The lead over the normal class from which a defect gets its class's name and not `unusual`.
    # Components respond to unknown kinds of defect too, but seldom more than to faint known ones.
    naming_lead = highest + 2 * spread
    if len(known):
        naming_lead = max(naming_lead, float(np.quantile(known, 1 / (len(known) + 1))))
    weight, margin, floor = odds / (1 + odds), (naming_lead - highest) / 2, min(median, 0.0)
    # A single defect class that its components often miss is a catch-all, so a faint lead names it.
    is_lone = agreement.shape[1] == 2 and len(known) >= FEWEST_VARIED
    if is_lone and (faint := float(np.quantile(known, FAINT_SHARE))) < naming_lead:
        margin = max(faint - highest, spread / 2) / 2
        naming_lead = max(faint, floor + margin)
    return _Balance(weight, (1 - weight) * margin, (floor, naming_lead - margin))


def _fit_novelty(
    run: Run, normal: int, is_normal: Tensor, old: Weights, *, private: bool
) -> Weights:
    """The bank of normal cells, and the novelty of images that it never saw.

    `is_normal` has an entry for each validation image. The bank in `old` is reused if it was
    built from the same images.
    """
    data, folds, backbone = run.data, run.partition.folds, run.data.encoder.backbone
    assert backbone is not None
    parts = [run.partition.training.of_class(normal), *(fold.validation for fold in folds)]
    count = count_groups(data.survey.clusters[joined(parts[1:])[is_normal].rows])
    if count < FEWEST_NORMAL:
        raise _too_few_normal(count)
    digest = hashlib.sha256(b"".join(data.survey.digests[part.rows].tobytes() for part in parts))
    source = torch.tensor(list(digest.digest()), dtype=torch.uint8)
    if "novelty.source" in old and old["novelty.source"].equal(source):
        return {name: tensor for name, tensor in old.items() if name.startswith("novelty.")}

    unwhitening = _inverse_whitening(backbone.whitening, run.plan.task.input_shape[0])
    everything = replace(data.everything, inputs=Mapped(data.everything.inputs, unwhitening))
    partition = run.partition.reading(everything)
    processes = data.workspace.processes
    is_fast = processes.bfloat16 and processes.device.type == "cpu"

    def bank_of(examples: Examples) -> Cells:
        return build_bank(examples.of_class(normal), torch.bfloat16 if is_fast else torch.float32)

    with seeded(run.plan.seed, "bank"):
        bank = bank_of(partition.training)
        # A bank per fold: hiding an image's cells in one bank would leave holes near that image,
        # and make it seem more novel than a new one.
        novelty = [
            _novelty(fold.validation, bank_of(fold.train) if partition.cross_validated else bank)
            for fold in track(partition.folds, "Learning what is normal", len(folds))
        ]
    unseen = torch.cat(novelty)
    weights = {
        "bank": bank.units.half(),
        "mean": unwhitening.mean,
        "matrix": unwhitening.matrix,
        "centre": unseen[is_normal].quantile(NORMAL_QUANTILE),
        "width": WIDTH * unseen[is_normal].std().clamp_min(1e-4),
        "unseen": unseen,
        "source": source,
    }
    if not private:
        task = run.plan.task
        positions = torch.stack(torch.unravel_index(bank.places, task.input_shape[1:]), 1)
        regions = Grid.of_backbone(task.image_size, task.input_shape[1:]).regions(positions)
        weights["patches"] = pack_patches(everything.pixels, bank.rows, regions)
    return {f"novelty.{name}": tensor for name, tensor in weights.items()}


def _novelty(examples: Examples, bank: Cells) -> Tensor:
    def novelty(batch: Examples) -> list[Tensor]:
        return [image_novelty(novelty_maps(batch.read(), bank.units))]

    return examples.collect(4, novelty)[0]


def _inverse_whitening(whitening: nn.Module, depth: int) -> Whitening:
    if not isinstance(whitening, Whitening):
        return Whitening(torch.zeros(depth), torch.eye(depth))
    inverse = whitening.matrix.double().inverse().float()
    return Whitening(-whitening.mean @ whitening.matrix, inverse)


def _too_few_normal(count: int) -> InputError:
    return InputError(
        "A threshold is set on normal images that the model never trained on. That takes at least "
        f"{FEWEST_NORMAL} separate ones, and {count} could be held out. Copies of an image, and "
        "the images of a group, count as one.",
        kind="too_few_normal",
    )
