"""The stage before fitting: a bank of normal cells, and the novelty of images that it never saw."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from partwise.backbones.whitening import Whitening
from partwise.core.console import track
from partwise.core.errors import InputError
from partwise.core.examples import Examples, Mapped, joined
from partwise.core.intervals import count_groups
from partwise.core.method import Weights
from partwise.core.seeding import seeded
from partwise.methods.anomaly import bank
from partwise.methods.anomaly.network import NORMAL_QUANTILE, WIDTH
from partwise.methods.anomaly.pictures import pack_patches
from partwise.training.fitting import Run
from partwise.training.normality.directions import DefectDirections
from partwise.training.normality.residuals import Residuals, search_precision, unseen_residuals
from partwise.training.normality.turns import turned_copies
from partwise.training.resaving import resaved

FEWEST_NORMAL = 4
RESAVED_IMAGES = 12
POWER = 0.25  # of a novelty, before the sigmoid, which would otherwise tie all plain defects at 1


def with_normality(run: Run, earlier: Weights | None = None) -> Run:
    """Give a run that has a normal class its `novelty`, and its `residuals` if it needs them.

    The bank in a parent's weights, `earlier`, is kept if it was built from the same images.
    """
    if (label := run.decision.normal) is None:
        return run
    data, validation = run.data, run.partition.validation
    count = count_groups(data.survey.clusters[validation.of_class(label).rows]) if validation else 0
    if validation is None or count < FEWEST_NORMAL:
        raise too_few_normal(count)
    normal = run.partition.training.of_class(label)
    images = data.survey.digests[joined([normal, validation]).rows].tobytes()
    normal = normal.in_tiles()
    source = torch.tensor(list(hashlib.sha256(images).digest()), dtype=torch.uint8)
    kept = {name: tensor for name, tensor in (earlier or {}).items() if name.startswith("novelty.")}
    # A bank from before format 4 has no power, and scored its good parts against smaller banks.
    if not ("novelty.power" in kept and kept["novelty.source"].equal(source)):
        learned, residuals = _learn(run, normal, validation, label)
        novelty = {f"novelty.{name}": tensor for name, tensor in learned.items()}
        return replace(run, novelty=novelty | {"novelty.source": source}, residuals=residuals)
    if not (run.plan.reads_residuals and run.plan.has_multiple_classes):
        return replace(run, novelty=kept)
    units = kept["novelty.bank"].float()
    clusters = torch.from_numpy(data.clusters[normal.rows])[kept["novelty.images"]]
    # Stand-ins would double a model's size, so they aren't saved. Good parts' residuals then come
    # out slightly longer than in training, which affects only the components.
    cells = bank.Bank(units, kept["novelty.weights"], clusters, stand_ins=torch.zeros_like(units))
    return replace(run, novelty=kept, residuals=_residuals(run, cells))


def too_few_normal(count: int) -> InputError:
    return InputError(
        f"There are too few good parts. Setting the threshold takes at least {FEWEST_NORMAL} that "
        f"are held out of training, and only {count} could be. Add more images of good parts. "
        "Copies of an image, and the images of one group, count as one.",
        kind="too_few_normal",
    )


def _learn(
    run: Run, normal: Examples, validation: Examples, label: int
) -> tuple[Weights, Residuals]:
    """`normal` are the training images of the class `label`, or their tiles."""
    unwhitening = _unwhitening(run)
    with seeded(run.plan.seed, "bank"):
        upright = _unwhitened(normal, unwhitening)
        sets = [upright, *turned_copies(run.data, upright)]
        cells, origins = _bank_of(sets, run)
    residuals = _residuals(run, cells)
    training = replace(run.marked, inputs=residuals)[run.partition.training.rows]
    clusters, task = run.data.clusters, run.plan.task
    with seeded(run.plan.seed, "residuals"):
        scale = residuals.normalise_(normal)
        directions = DefectDirections(training[~training.has(label)], task.input_shape[0], clusters)
        if task.is_tiled:
            directions.add_made_up_(run.data, normal, cells)
    context = bank.context_shares(is_tiled=task.is_tiled)

    def novelty(image: Examples) -> Tensor:
        """That of its most novel tile."""
        others, tiles = directions(without=clusters[image.rows].item()), image.in_tiles().rows
        maps = (bank.novelty_in_context(residuals[row], context, others) for row in tiles[:, None])
        return bank.image_novelty(torch.cat(list(maps)).flatten(1)).max()

    held_out = track(validation.chunks(1), "Scoring held-out parts", len(validation))
    unseen = torch.stack([*map(novelty, held_out)])
    is_normal, scaled = validation.has(label), cells._replace(weights=scale * cells.weights)
    usual = unseen[is_normal] ** POWER
    # The threshold allows for saving again only where good parts vary less than that changes them.
    # Elsewhere it would hide faint defects. The allowance grows from nothing, so there is no cliff.
    rises = _rises_on_resaving(run, upright, scaled, directions)
    if (excess := rises.mean() - usual.std()) > 0:
        usual = usual + rises.max().minimum(2 * excess)
        unseen[is_normal] = usual ** (1 / POWER)
    return {
        "bank": cells.units.half(),
        "weights": scaled.weights,
        "images": torch.searchsorted(torch.from_numpy(normal.rows), origins.rows).int(),
        "mean": unwhitening.mean,
        "matrix": unwhitening.matrix,
        "context": context,
        "directions": directions(),
        "power": torch.tensor(POWER),
        "centre": usual.quantile(NORMAL_QUANTILE),
        "width": WIDTH * usual.std().clamp_min(1e-4),
        "unseen": unseen,
        "patches": pack_patches([images.pixels for images in sets], origins, task),
    }, residuals


@torch.no_grad()
def _rises_on_resaving(
    run: Run, normal: Examples, cells: bank.Bank, directions: DefectDirections
) -> Tensor:
    """What the worst way of saving some good parts again adds to each one's novelty^`POWER`."""
    copies, rises = resaved(run.data, normal, RESAVED_IMAGES), []
    context = bank.context_shares(is_tiled=run.plan.task.is_tiled)
    precision = search_precision(run.data.workspace.processes)
    pairs = zip(copies.originals.chunks(1), copies.inputs.unbind(1), strict=True)
    for image, versions in track(pairs, "Scoring re-saved copies", len(copies.originals)):
        features, cluster = (
            torch.cat([image.read(), versions]),
            run.data.clusters[image.rows].item(),
        )
        found = bank.residuals(features, cells.without(cluster), cells.weights, precision)
        others = directions(without=cluster)
        maps = bank.novelty_in_context(found.mT.reshape(features.shape), context, others)
        novelty = bank.image_novelty(maps.flatten(1)) ** POWER
        rises.append(novelty[1:] - novelty[0])
    by_way = torch.stack(rises, 1)
    return by_way[by_way.mean(1).argmax()]


def _bank_of(sets: Sequence[Examples], run: Run) -> tuple[bank.Bank, bank.Cells]:
    """The leading process's, since another processor could round its way to other cells."""
    processes, built = run.data.workspace.processes, None
    if processes.is_leader:
        pool, clusters = bank.draw_cells(sets, bank.POOL_CELLS), run.data.clusters
        built = bank.build_bank(pool, torch.from_numpy(clusters), search_precision(processes))
    built = processes.from_leader(built)
    assert built is not None
    return built


def _residuals(run: Run, cells: bank.Bank) -> Residuals:
    data = run.data
    examples = _unwhitened(
        data.everything[run.partition.learned_rows].in_tiles(), _unwhitening(run)
    )
    return unseen_residuals(examples, cells, data.clusters, data.workspace)


def _unwhitening(run: Run) -> Whitening:
    """From the run's inputs back to the backbone's own features."""
    assert run.data.encoder.backbone is not None
    whitening, depth = run.data.encoder.backbone.whitening, run.plan.task.input_shape[0]
    if not isinstance(whitening, Whitening):
        return Whitening(torch.zeros(depth), torch.eye(depth))
    inverse = whitening.matrix.double().inverse().float()
    return Whitening(-whitening.mean @ whitening.matrix, inverse)


def _unwhitened(examples: Examples, unwhitening: nn.Module) -> Examples:
    return replace(examples, inputs=Mapped(examples.inputs, unwhitening))
