"""For an object on a plain background: starting a defect's components from novel cells.

`mining` looks for what a class's images share. Defects of several kinds share little but their
lighting, so once the background is masked it finds nothing. On surfaces and circuit boards, which
have no background, it does better than this.
"""

import math
from collections.abc import Iterator, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.estimators import cluster_centres
from partwise.core.examples import Examples
from partwise.methods.cbc.nn.network import CBC
from partwise.methods.cbc.training.mining import subject_cells

IMAGES = 48  # of each defect, and of the flawless class
REFERENCE_CELLS = 6000  # from twice as many flawless images
NOVEL_CELLS = 3  # of each image
FALSE_CELLS = 8  # of each flawless image: those that look most like defects
SHRINKAGE = 3.0
HIGH = 0.9  # a quantile of the images
LEAST_LEAD = 0.2  # over flawless images, against the best component's


def mine_defects(
    network: CBC, examples: Examples, flawless: int, counts: Mapping[int, int]
) -> dict[int, Tensor]:
    """Components of one cell, by class, for those of `counts` that have enough images."""
    good = examples.of_class(flawless).sample(3 * IMAGES)
    tried, references = good[: len(good) // 3], good[len(good) // 3 :]
    if not tried:
        return {}
    each = math.ceil(REFERENCE_CELLS / len(references))
    bank = torch.cat([x[torch.randperm(len(x))[:each]] for x in subject_cells(network, references)])

    def most_novel(images: Examples, count: int) -> Iterator[tuple[Tensor, Tensor]]:
        """For each image, its `count` cells that match the bank worst, and those matches."""
        for cells in subject_cells(network, images):
            matches, order = (cells @ bank.T).amax(1).sort()
            yield cells[order[:count]], matches[:count]

    oddest, matches = zip(*most_novel(tried, FALSE_CELLS), strict=True)
    usual = torch.stack([of_image[0] for of_image in matches]).median()
    # As in linear discriminant analysis, components turn away from how good parts vary.
    false = torch.cat(oddest)
    scatter = false.T @ false / len(false)
    scatter += SHRINKAGE * scatter.diag().mean().clamp_min(1e-9) * torch.eye(len(scatter))
    components = {}
    for label in sorted(counts.keys() - {flawless}):
        defective = examples.of_class(label).sample(IMAGES)
        found = most_novel(defective, NOVEL_CELLS)
        # A defect may fill one cell, and the next most novel are then as ordinary as good parts'.
        novel = torch.cat([cells[: max(1, int((match < usual).sum()))] for cells, match in found])
        if len(novel.unique(dim=0)) >= counts[label]:
            directions = torch.linalg.solve(scatter, cluster_centres(novel, counts[label]).T).T
            directions = F.normalize(directions)
            leads = _high_match(network, defective, directions) - _high_match(
                network, tried, directions
            )
            # A cluster of ordinary cells becomes a copy of the best, and training merges the two.
            directions[leads < LEAST_LEAD * leads.max()] = directions[leads.argmax()].clone()
            components[label] = directions[:, :, None, None]
    return components


def _high_match(network: CBC, images: Examples, directions: Tensor) -> Tensor:
    """Each direction's best cosine in the images that match it well: one kind of defect is rare."""
    best = [(cells @ directions.T).amax(0) for cells in subject_cells(network, images)]
    return torch.stack(best).quantile(HIGH, dim=0)
