"""Finding patches that a class's images share and other images lack, to start components from."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from statistics import median

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.backbones.grid import Size
from partwise.backbones.narrowing import held_out_matches, narrowed_directions
from partwise.core.examples import Examples
from partwise.core.method import Task
from partwise.core.tiles import RANDOM_CELLS
from partwise.data.names import flawless_names
from partwise.methods.cbc.nn.extractors import BackgroundMask
from partwise.methods.cbc.nn.network import CBC

IMAGE_BUDGET = 256  # Shared among the classes, each of which gets at least FEWEST_IMAGES.
FEWEST_IMAGES = 16
CANDIDATES = 64
ORDINARY_CANDIDATES = 1 / 8
POOL = 8192
RIVAL_PATCHES = 512
DUPLICATE_COSINE = 0.8
MATCHES_KEPT = 8
MOST_DROPOUT = 0.875
AREA_FOLDS, LEAST_AUROC = 5, 0.75


@dataclass(frozen=True)
class MinedPatches:
    """One class's best patches."""

    patches: Tensor  # count × D × h × w
    contrast: float  # the best patch's mean cosine in the class's images, less that in others
    spread: float  # how many windows of a typical image of the class match any of the patches


def mine(network: CBC, examples: Examples, label: int, count: int, cells: Size) -> MinedPatches:
    classes = len(network.reasoning.a)
    images = max(FEWEST_IMAGES, IMAGE_BUDGET // classes)
    sample = showing(examples, label).sample(images)
    positives = _patches(network, sample.focused(), cells)
    negatives = _patches(network, examples[~examples.has(label)].sample(images), cells)

    candidates = _candidates(positives, negatives, max(CANDIDATES, count))
    candidates = _denoised(_denoised(candidates, positives), positives)
    cosines = positives @ candidates.T
    in_class, in_others = cosines.amax(1), (negatives @ candidates.T).amax(1)
    chosen = _best_distinct(candidates, in_class.mean(0) - in_others.mean(0), count)
    present, absent = in_class[:, chosen].mean(0), in_others[:, chosen].mean(0)
    matching = (cosines[:, :, chosen] > absent.lerp(present, 0.42)).any(2)
    if sample.marks is not None and sample.marked():  # Their cells were repeated.
        matching = sample.marks[sample.rows].flatten(1)
    return MinedPatches(
        patches=candidates[chosen].unflatten(1, (-1, *cells)),
        contrast=float((present - absent).max()),
        spread=float(matching.sum(1).median()),
    )


def mine_areas(network: CBC, examples: Examples, counts: Mapping[int, int]) -> dict[int, Tensor]:
    """Components for those classes of large images that an area gives away, on unseen images.

    They are copies of one direction, which training merges. A class with marks
    starts from those instead.
    """
    sample = examples.sample_per_class(max(FEWEST_IMAGES, IMAGE_BUDGET // len(counts)))
    cells = _patches(network, sample, (1, 1))[:, :RANDOM_CELLS].contiguous()
    folds = torch.arange(len(sample)) % AREA_FOLDS
    found = {}
    for label, count in counts.items():
        if (has := sample.has(label)).all() or not has.any() or sample[has].marked():
            continue
        matches = held_out_matches(cells, has, folds)
        if (matches[has, None] > matches[~has]).float().mean() >= LEAST_AUROC:
            direction = narrowed_directions(cells, has, torch.ones_like(has)[:, None])
            found[label] = direction.expand(count, -1)[:, :, None, None]
    return found


def lacking_class(task: Task, areas: Collection[int]) -> int | None:
    """The one class of large images, if any, that has no area of its own while all others do."""
    others = set(range(len(task.classes))) - set(areas)
    return others.pop() if len(others) == 1 and not task.multi_label else None


def showing(examples: Examples, label: int) -> Examples:
    """The images from which a class's components start: its marked ones, if it has any."""
    members = examples.of_class(label)
    return members.marked() or members


def subject_cells(network: CBC, examples: Examples) -> Iterator[Tensor]:
    """Each image's cells as unit vectors (L × D), without those of a masked background."""
    for inputs, _ in examples.batches(1):
        cells = F.normalize(network.features(inputs)[0].flatten(1).T)
        if isinstance(network.extractor, BackgroundMask):
            shares = network.extractor.share(inputs).flatten()
            cells = cells[shares <= shares.min()]
        yield cells


def _patches(network: CBC, examples: Examples, cells: Size) -> Tensor:
    """Every window of these images as a unit vector: N × L × D·h·w."""
    features = network.features(examples.read())
    windows = features.flatten(2) if cells == (1, 1) else F.unfold(features, cells)
    return F.normalize(windows.transpose(1, 2), dim=2)


def _candidates(positives: Tensor, negatives: Tensor, count: int) -> Tensor:
    """Mostly the patches least like any other class's, as a small defect is rare, and some more."""
    pool = _draw(positives.flatten(0, 1), min(POOL, positives.shape[:2].numel()))
    rivals = _draw(negatives.flatten(0, 1), RIVAL_PATCHES)
    unusual = pool[(pool @ rivals.T).amax(1).argsort()[: 2 * count]]
    ordinary = round(count * ORDINARY_CANDIDATES)
    return torch.cat([_draw(unusual, count - ordinary), _draw(pool, ordinary)])


def _denoised(candidates: Tensor, positives: Tensor) -> Tensor:
    """Move each candidate to the mean of its matches in the better half of the images."""
    cosines, where = (positives @ candidates.T).max(1)
    matches = positives[torch.arange(len(positives))[:, None], where]
    better = cosines >= cosines.median(0).values
    return F.normalize((matches * better[..., None]).sum(0), dim=1)


def _best_distinct(candidates: Tensor, contrast: Tensor, count: int) -> list[int]:
    """Pick by contrast, putting last whatever resembles an earlier pick."""
    chosen: list[int] = []
    scores = contrast.clone()
    for _ in range(count):
        chosen.append(int(scores.argmax()))
        cosines = candidates @ candidates[chosen[-1]]
        scores = scores.minimum(contrast - 2 * cosines * (cosines > DUPLICATE_COSINE))
        scores[chosen[-1]] = -torch.inf
    return chosen


def _draw(vectors: Tensor, count: int) -> Tensor:
    """`count` of them at random, repeating some only if there are too few."""
    return vectors[torch.randperm(max(count, len(vectors)))[:count] % len(vectors)]


def flawless_class(task: Task, mined: Mapping[int, MinedPatches]) -> int | None:
    """The class, if any, that is to be known by what it lacks. `mined` is by class.

    That is the normal class, or one named like it whose patches are less telling than most. The
    name alone is not enough: empty glass has a look of its own.
    """
    named = [task.normal] if task.normal else flawless_names(task.classes)
    if len(named) != 1 or task.multi_label or len(mined) < len(task.classes):
        return None
    label = task.classes.index(named[0])
    others = median(found.contrast for other, found in mined.items() if other != label)
    return label if task.normal or mined[label].contrast < others else None


def safe_dropout(mined: Collection[MinedPatches]) -> float:
    """The share of cells that can be dropped while most classes keep a few that show their parts.

    A bird fills many cells and gains from losing most; a pinhole fills few and would vanish.
    """
    spread = float(torch.tensor([found.spread for found in mined]).quantile(0.25))
    return min(MOST_DROPOUT, 1 - MATCHES_KEPT / max(spread, MATCHES_KEPT))
