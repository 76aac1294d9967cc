"""Learning what is normal, and how novel the images are that a bank never saw."""

import hashlib
from dataclasses import replace

import torch
from torch import Tensor, nn

from partwise.backbones.grid import Grid
from partwise.backbones.whitening import Whitening
from partwise.core.console import track
from partwise.core.errors import InputError
from partwise.core.examples import Examples, Mapped, joined
from partwise.core.intervals import count_groups
from partwise.core.method import Weights
from partwise.core.seeding import seeded
from partwise.methods.anomaly.bank import Cells, build_bank, image_novelty, novelty_maps
from partwise.methods.anomaly.patches import pack_patches
from partwise.training.fitting import Run

FEWEST_NORMAL = 4
USUAL = 0.95  # The share of normal images that have no unusual region.
WIDTH = 2.0  # Of the detection's curve, in standard deviations of normal images' novelty.


def fit_novelty(
    run: Run, normal: int, is_normal: Tensor, old: Weights, *, private: bool
) -> Weights:
    """`is_normal` has an entry for each image that a fold validates on."""
    data, folds, backbone = run.data, run.partition.folds, run.data.encoder.backbone
    assert backbone is not None
    parts = [run.partition.training.of_class(normal), *(fold.validation for fold in folds)]
    if (
        count := count_groups(data.survey.clusters[joined(parts[1:])[is_normal].rows])
    ) < FEWEST_NORMAL:
        raise too_few_normal(count)
    digest = hashlib.sha256(b"".join(data.survey.digests[part.rows].tobytes() for part in parts))
    source = torch.tensor(list(digest.digest()), dtype=torch.uint8)
    if "novelty.source" in old and old["novelty.source"].equal(source):
        return {name: tensor for name, tensor in old.items() if name.startswith("novelty.")}

    unwhitening = _undoing(backbone.whitening, run.plan.task.input_shape[0])
    everything = replace(data.everything, inputs=Mapped(data.everything.inputs, unwhitening))
    partition = run.partition.reading(everything)
    processes = data.workspace.processes
    is_fast = processes.bfloat16 and processes.device.type == "cpu"

    def bank_of(examples: Examples) -> Cells:
        return build_bank(examples.of_class(normal), torch.bfloat16 if is_fast else torch.float32)

    with seeded(run.plan.seed, "bank"):
        bank = bank_of(partition.training)
        # Hiding an image's own cells in one bank would leave holes that a new image never meets.
        novelty = [
            _novelty(fold.validation, bank_of(fold.train) if partition.cross_validated else bank)
            for fold in track(partition.folds, "Learning what is normal", len(folds))
        ]
    unseen = torch.cat(novelty)
    weights = {
        "bank": bank.units.half(),
        "mean": unwhitening.mean,
        "matrix": unwhitening.matrix,
        "centre": unseen[is_normal].quantile(USUAL),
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
    return examples.collect(
        4, lambda batch: [image_novelty(novelty_maps(batch.read(), bank.units))]
    )[0]


def _undoing(whitening: nn.Module, depth: int) -> Whitening:
    if not isinstance(whitening, Whitening):
        return Whitening(torch.zeros(depth), torch.eye(depth))
    return Whitening(
        -whitening.mean @ whitening.matrix, whitening.matrix.double().inverse().float()
    )


def too_few_normal(count: int) -> InputError:
    return InputError(
        "A threshold is set on normal images that the model never trained on. That takes at least "
        f"{FEWEST_NORMAL} separate ones, and {count} could be held out. Copies of an image, and "
        "the images of a group, count as one.",
        kind="too_few_normal",
    )
