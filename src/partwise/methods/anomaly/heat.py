"""Where in an image the defects lie, and of which class each is, from both kinds of evidence."""

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.methods.anomaly.network import Scoring

OF_PEAK = 0.9  # A label that only faint components gave is still given where they peak.


def defect_heat(
    novel: Tensor | None, presence: Tensor | None, scoring: Scoring, labels: Tensor
) -> tuple[Tensor, Tensor] | tuple[None, None]:
    """Each cell's heat, and the class that a defect there would get: both N × H × W.

    Args:
        novel: How unusual each cell is (N × H × W), with a normal class. The last class is then
            `unusual`.
        presence: How strongly each trained class's components respond there (N × C × H × W), if
            they have places.
        scoring: It says which classes raise the alarm, and what it takes to name one.
        labels: Each image's own.
    """
    raised, unusual = scoring.raised, len(scoring.raised) - 1
    if presence is None:
        return (None, None) if novel is None else (novel, torch.full_like(novel, unusual).long())
    presence = presence * raised[: presence.shape[1], None, None]
    if novel is None:
        return presence.amax(1), torch.zeros_like(presence[:, 0]).long() + raised.argmax()
    # A defect's most novel cell may lie beside the one that its component matches.
    nearby, classes = F.max_pool2d(presence, 3, 1, 1).max(1)
    is_label = labels[:, None] == torch.arange(presence.shape[1])
    peak = (presence.amax((2, 3)) * is_label).amax(1)[:, None, None]
    needed = (1 + scoring.naming_lead()) / 2  # A defect's p is about d, and a good part's 1 − d.
    # An image that isn't given a defect's name has none in any cell either.
    is_named = (nearby >= needed.where(peak >= needed, OF_PEAK * peak)) & (peak > 0)
    return 1 - (1 - novel) * (1 - presence.amax(1)), classes.where(is_named, unusual)
