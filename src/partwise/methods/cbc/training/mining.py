"""Finding patches that a class's images share and other images lack, to start components from."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.backbones.grid import Size
from partwise.core.examples import Examples
from partwise.methods.cbc.nn.network import CBC

IMAGE_BUDGET = 256  # Shared among the classes, each of which gets at least FEWEST_IMAGES.
FEWEST_IMAGES = 16
CANDIDATES = 64
ORDINARY_CANDIDATES = 1 / 8
POOL = 8192
RIVAL_PATCHES = 512
MOST_ALIKE = 0.8
LACKING = 0.6
STANDING_ALONE = 0.8
MATCHES_KEPT = 8
MOST_DROPOUT = 0.875


@dataclass(frozen=True)
class Finds:
    """One class's best patches."""

    patches: Tensor  # count × D × h × w
    contrast: float  # the best patch's mean cosine in the class's images, less that in others
    spread: float  # how many windows of a typical image of the class match any of the patches


def mine(network: CBC, examples: Examples, label: int, count: int, cells: Size) -> Finds:
    classes = len(network.reasoning.a)
    images = max(FEWEST_IMAGES, IMAGE_BUDGET // classes)
    own = _patches(network, examples.of_class(label).sample(images), cells)
    others = _patches(network, examples[~examples.has(label)].sample(images), cells)

    candidates = _candidates(own, others, max(CANDIDATES, count))
    candidates = _denoised(_denoised(candidates, own), own)
    everywhere = own @ candidates.T
    in_own, in_others = everywhere.amax(1), (others @ candidates.T).amax(1)
    chosen = _best_unlike(candidates, in_own.mean(0) - in_others.mean(0), count)
    present, absent = in_own[:, chosen].mean(0), in_others[:, chosen].mean(0)
    matching = (everywhere[:, :, chosen] > absent.lerp(present, 0.42)).any(2)
    return Finds(
        patches=candidates[chosen].unflatten(1, (-1, *cells)),
        contrast=float((present - absent).max()),
        spread=float(matching.sum(1).median()),
    )


def _patches(network: CBC, examples: Examples, cells: Size) -> Tensor:
    """Every window of these images as a unit vector: N × L × D·h·w."""
    features = network.features(examples.read())
    windows = features.flatten(2) if cells == (1, 1) else F.unfold(features, cells)
    return F.normalize(windows.transpose(1, 2), dim=2)


def _candidates(own: Tensor, others: Tensor, count: int) -> Tensor:
    """A few at random, and most from those least like any rival patch: a small defect is rare."""
    pool = _draw(own.flatten(0, 1), min(POOL, own.shape[:2].numel()))
    rivals = _draw(others.flatten(0, 1), RIVAL_PATCHES)
    unusual = pool[(pool @ rivals.T).amax(1).argsort()[: 2 * count]]
    ordinary = round(count * ORDINARY_CANDIDATES)
    return torch.cat([_draw(unusual, count - ordinary), _draw(pool, ordinary)])


def _denoised(candidates: Tensor, own: Tensor) -> Tensor:
    """Move each candidate to the mean of its matches in the better half of the images."""
    cosines, where = (own @ candidates.T).max(1)
    matches = own[torch.arange(len(own))[:, None], where]
    better = cosines >= cosines.median(0).values
    return F.normalize((matches * better[..., None]).sum(0), dim=1)


def _best_unlike(candidates: Tensor, contrast: Tensor, count: int) -> list[int]:
    """Pick by contrast, putting last whatever resembles an earlier pick."""
    chosen: list[int] = []
    merit = contrast.clone()
    for _ in range(count):
        chosen.append(int(merit.argmax()))
        likeness = candidates @ candidates[chosen[-1]]
        merit = merit.minimum(contrast - 2 * likeness * (likeness > MOST_ALIKE))
        merit[chosen[-1]] = -torch.inf
    return chosen


def _draw(vectors: Tensor, count: int) -> Tensor:
    """`count` of them at random, repeating some only if there are too few."""
    return vectors[torch.randperm(max(count, len(vectors)))[:count] % len(vectors)]


def defined_by_lack(finds: Sequence[Finds]) -> int | None:
    """The one class, if any, whose best patch is far less telling than the others' are.

    Whatever a healthy cell or a flawless part shows, the other classes show too.
    """
    contrasts = [found.contrast for found in finds]
    weakest = min(range(len(finds)), key=contrasts.__getitem__)
    others = contrasts[:weakest] + contrasts[weakest + 1 :]
    # Among many classes the weakest is bound to be below the median, so it must also stand alone.
    if others and contrasts[weakest] < min(LACKING * median(others), STANDING_ALONE * min(others)):
        return weakest
    return None


def bearable_dropout(finds: Sequence[Finds]) -> float:
    """The share of cells that can be dropped while most classes keep a few that show their parts.

    A bird fills many cells and gains from losing most; a pinhole fills few and would vanish.
    """
    spread = float(torch.tensor([found.spread for found in finds]).quantile(0.25))
    return min(MOST_DROPOUT, 1 - MATCHES_KEPT / max(spread, MATCHES_KEPT))
