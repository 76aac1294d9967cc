"""Starting a defect's components from its most novel cells.

`mining` looks for what a class's images share. Defects of several kinds share little but their
lighting, so it finds nothing in residuals, or once a plain background is masked. In the features of
surfaces and circuit boards, which have no background, it does better than this.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.estimators import cluster_centres
from partwise.core.examples import Examples, Mapped
from partwise.methods.cbc.nn.extractors import ConstantChannel
from partwise.methods.cbc.nn.network import CBC
from partwise.methods.cbc.training.mining import showing, subject_cells

IMAGES = 48  # of each defect, and of the flawless class
REFERENCE_CELLS = 6000  # from twice as many flawless images
FALSE_CELLS = 8  # of each flawless image: those that look most like defects
HIGH = 0.9  # a quantile of the images
LEAST_LEAD = 0.2  # over flawless images, against the best component's


class _Search(NamedTuple):
    novel_cells: int  # the most that one defective image gives
    shrinkage: float


IN_FEATURES = _Search(novel_cells=3, shrinkage=3.0)
IN_RESIDUALS = _Search(novel_cells=10, shrinkage=1.0)  # They are cleaner, so more can be trusted.


def mine_defects(
    network: CBC, examples: Examples, flawless: int, counts: Mapping[int, int]
) -> dict[int, Tensor]:
    """Components of one cell, by class, unless the flawless class has too few images."""
    good = examples.of_class(flawless).sample(3 * IMAGES)
    if isinstance(network.extractor, ConstantChannel):
        # A residual of nothing is all that is normal, and no images need be set aside for it.
        nothing = network.features(torch.zeros_like(good[:1].read()))[:, :, 0, 0]
        search, tried, bank = IN_RESIDUALS, good, F.normalize(nothing)
    elif tried := good[: len(good) // 3]:
        search, bank = IN_FEATURES, _reference_cells(network, good[len(tried) :])
    else:
        return {}

    def most_novel(images: Examples, count: int) -> Iterator[tuple[Tensor, Tensor]]:
        """For each image, its `count` cells that match the bank worst, and those matches."""
        has_repeats = bool(images.marked())
        for focused in subject_cells(network, images.focused()):
            cells = focused.unique(dim=0) if has_repeats else focused
            matches, order = (cells @ bank.T).amax(1).sort()
            yield cells[order[:count]], matches[:count]

    oddest, matches = zip(*most_novel(tried, FALSE_CELLS), strict=True)
    usual = torch.stack([of_image[0] for of_image in matches]).median()
    # As in linear discriminant analysis, components turn away from how good parts vary, and
    # from whatever is odd in a marked image and yet wasn't marked.
    passed_over = [cells for cells, _ in most_novel(_around_marks(examples), FALSE_CELLS)]
    false = torch.cat([*oddest, *passed_over])
    scatter = false.T @ false / len(false)
    scatter += search.shrinkage * scatter.diag().mean().clamp_min(1e-9) * torch.eye(len(scatter))
    components = {}
    for label in sorted(counts.keys() - {flawless}):
        defective = showing(examples, label).sample(IMAGES)
        found = most_novel(defective, search.novel_cells)
        # A defect may fill one cell, and the next most novel are then as ordinary as good parts'.
        novel = torch.cat([cells[: max(1, int((match < usual).sum()))] for cells, match in found])
        centres = cluster_centres(novel, min(counts[label], len(novel.unique(dim=0))))
        directions = F.normalize(torch.linalg.solve(scatter, centres.T).T)
        leads = _high_match(network, defective.focused(), directions)
        leads -= _high_match(network, tried, directions)
        # Copies of the best take the place of clusters of ordinary cells, and training merges them.
        kept = directions[leads >= min(LEAST_LEAD * leads.max(), leads.max())]
        copies = directions[leads.argmax()].expand(counts[label] - len(kept), -1)
        components[label] = torch.cat([kept, copies])[:, :, None, None]
    return components


def _around_marks(examples: Examples) -> Examples:
    """Some marked images, with their marks moved to the cells that touch no real one."""

    def clear(marks: Tensor) -> Tensor:
        return F.max_pool2d(marks.float(), 3, 1, 1) == 0

    if examples.marks is None:
        return examples[:0]
    return replace(examples.marked(), marks=Mapped(examples.marks, clear)).marked().sample(IMAGES)


def _reference_cells(network: CBC, good: Examples) -> Tensor:
    each = math.ceil(REFERENCE_CELLS / len(good))
    return torch.cat([x[torch.randperm(len(x))[:each]] for x in subject_cells(network, good)])


def _high_match(network: CBC, images: Examples, directions: Tensor) -> Tensor:
    """Each direction's best cosine in the images that match it well: one kind of defect is rare."""
    best = [(cells @ directions.T).amax(0) for cells in subject_cells(network, images)]
    return torch.stack(best).quantile(HIGH, dim=0)
