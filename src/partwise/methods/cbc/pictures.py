"""The paper's visualisations (Sec. 4.1.2, E.2.2 and E.2.5), as tensors.

Upsampling doesn't conserve probability, so take numbers from an explanation's evidence instead.
The functions share these arguments: `network` is a `CBC`, `image` one of its inputs (channels ×
H × W), `images` a batch of them, `label` a class's index, `stack` the index of one of the class's
reasoning stacks, `matched` a result of `match`, and `size` the picture's height and width.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.methods.cbc.evidence import peaks
from partwise.methods.cbc.nn.network import CBC, pool
from partwise.methods.cbc.nn.reasoning import agreement


class Events(NamedTuple):
    """One tensor for each way in which a detection can agree or disagree with the reasoning."""

    positive_agreement: Tensor  # A⁺|I: should be detected, and is
    negative_agreement: Tensor  # A⁻|I: should not be detected, and isn't
    positive_disagreement: Tensor  # Ā⁺|I: should be detected, but isn't
    negative_disagreement: Tensor  # Ā⁻|I: should not be detected, but is


class Match(NamedTuple):
    """A class's reasoning stack, laid over the pooled detections."""

    events: Events  # each K × H × W
    importance: Tensor  # H × W: the pixel probabilities over their maximum
    stack: int


@torch.no_grad()
def reasoning_matrices(network: CBC, stack: int = 0) -> Tensor:
    """Fig. 4: r⁺, r⁰ and r⁻ as C × 3 × K. Spatial reasoning is averaged with α.

    Args:
        network: The CBC.
        stack: Which of each class's reasoning stacks.
    """
    reasoning = network.reasoning
    kinds = torch.stack([reasoning.positive, reasoning.indefinite, reasoning.negative], 2)
    return (kinds * reasoning.pixel_probabilities[:, :, None, None]).sum((4, 5))[:, stack]


class Evolution:
    """The components over the course of training. Call `record` as often as you like."""

    def __init__(self, network: CBC) -> None:
        self._network = network
        self._frames: list[Tensor] = []
        self.record()

    def record(self) -> None:
        self._frames.append(self._network.components.values.detach().cpu().clone())

    @property
    def frames(self) -> Tensor:
        """Records × K × channels × h × w, the first being the start."""
        return torch.stack(self._frames)


class BackProjection(NamedTuple):
    """Where each component is detected best. Each tensor is K × count, best first."""

    detections: Tensor
    images: Tensor  # indices into the batch
    rows: Tensor  # with `columns`, the position in the detection map
    columns: Tensor


@torch.no_grad()
def back_project(network: CBC, images: Tensor, count: int = 4) -> BackProjection:
    """Fig. 6: for each component, the `count` images of a batch that show it best, and where.

    Args:
        network: The CBC.
        images: A batch, N × channels × H × W.
        count: How many images to give for each component.
    """
    strongest, positions = peaks(network.detect(images).transpose(0, 1))
    best = strongest.topk(min(count, len(images)))
    rows, columns = (place.gather(1, best.indices) for place in positions.unbind(2))
    return BackProjection(best.values, best.indices, rows, columns)


@torch.no_grad()
def shared_components(network: CBC, above: float = 0.75) -> dict[int, list[int]]:
    """Sec. 4.2: each component that several classes use, and those classes.

    Args:
        network: The CBC.
        above: The least r⁺ at which a class counts as using a component.
    """
    needed = (network.reasoning.positive.amax((1, 3, 4)) > above).T
    users = {k: classes.nonzero().flatten().tolist() for k, classes in enumerate(needed)}
    return {k: classes for k, classes in users.items() if len(classes) > 1}


def gap_histograms(hypotheses: Tensor, labels: Tensor, bins: int = 25) -> tuple[Tensor, Tensor]:
    """Histograms of the gap: one for the right answers, and one for the wrong ones.

    Args:
        hypotheses: The network's output p, N × C.
        labels: The right classes' indices, N.
        bins: The number of equal bins from 0 to 1.
    """
    best = hypotheses.detach().topk(2)
    gaps, right = best.values[:, 0] - best.values[:, 1], best.indices[:, 0] == labels
    return gaps[right].histc(bins, 0, 1), gaps[~right].histc(bins, 0, 1)


@torch.no_grad()
def detection_heatmaps(network: CBC, image: Tensor, size: tuple[int, int]) -> Tensor:
    """Fig. 20: each component's d at every position, as K × `size`.

    Args:
        network: The CBC.
        image: One image, channels × H × W.
        size: The result's height and width.
    """
    return upsample(network.detect(image[None])[0], size)


@torch.no_grad()
def match(network: CBC, label: int, image: Tensor | None = None, stack: int = 0) -> Match:
    """How an image meets the best-matching stack of a class's reasoning.

    With no image, this is input-independent: `stack` meets the ideal detections, and there is no
    disagreement.

    Args:
        network: The CBC.
        label: The class's index.
        image: One image, channels × H × W.
        stack: Which of each class's reasoning stacks.
    """
    positive, negative = (part[label] for part in network.reasoning.effective())
    alpha = network.reasoning.pixel_probabilities[label]
    importance = alpha / alpha.amax((1, 2), keepdim=True)
    if image is None:
        none = torch.zeros_like(positive[stack])
        return Match(Events(positive[stack], negative[stack], none, none), importance[stack], stack)

    pooled, _ = pool(network.detect(image[None]), network.pooling)
    maps = agreement(pooled, *network.reasoning.weights())[0, label]
    stack, row, column = map(int, torch.unravel_index(maps.argmax(), maps.shape))
    padding = (column, maps.shape[2] - 1 - column, row, maps.shape[1] - 1 - row)
    positive, negative = F.pad(positive[stack], padding), F.pad(negative[stack], padding)
    d = pooled[0]
    events = Events(d * positive, (1 - d) * negative, (1 - d) * positive, d * negative)
    return Match(events, F.pad(importance[stack], padding), stack)


def heatmaps(matched: Match, size: tuple[int, int]) -> Events:
    """Figs. 21 and 22: each event's probability at each pixel, weighted by importance.

    Args:
        matched: What `match` gave.
        size: The result's height and width.
    """
    importance = upsample(matched.importance[None], size)[0]
    return Events(*(upsample(event.sum(0)[None], size)[0] * importance for event in matched.events))


@torch.no_grad()
def reconstructions(network: CBC, matched: Match, size: tuple[int, int]) -> Events:
    """Figs. 23 and 24: the components, drawn where and as strongly as each event has them.

    Args:
        network: The CBC.
        matched: What `match` gave.
        size: The result's height and width.
    """
    if network.components.space != "input":
        raise ValueError("reconstructions need components in input space")
    patches = network.components.values
    positions = (size[0] - patches.shape[2] + 1, size[1] - patches.shape[3] + 1)
    coverage = F.conv_transpose2d(torch.ones(1, *positions), torch.ones_like(patches[:1, :1]))
    importance = upsample(matched.importance[None], size)
    drawn = (F.conv_transpose2d(upsample(event, positions), patches) for event in matched.events)
    return Events(*(picture / coverage * importance for picture in drawn))


def worth(network: CBC, image: Tensor, label: int, size: tuple[int, int]) -> Tensor:
    """How much each pixel matters to a class: its importance, doubled where a part is needed.

    Args:
        network: The CBC.
        image: One image, channels × H × W.
        label: The class's index.
        size: The result's height and width.
    """
    maps = heatmaps(match(network, label, image), size)
    return torch.stack(maps).sum(0) + maps.positive_agreement + maps.positive_disagreement


def cut_off(pixels: Tensor, worth: Tensor, keep: float = 0.5) -> Tensor:
    """Fig. 25: blacken all but the pixels that are worth most.

    Args:
        pixels: The image, channels × H × W.
        worth: Each pixel's worth, H × W.
        keep: The share of pixels to keep.
    """
    return pixels * (worth >= worth.flatten().quantile(1 - keep))


@torch.no_grad()
def activations(network: CBC, images: Tensor) -> Tensor:
    """Fig. 13: all the values that reach the detection, flattened.

    Args:
        network: The CBC.
        images: A batch, N × channels × H × W.
    """
    return network.features(images).flatten()


@torch.no_grad()
def activation_pattern(network: CBC, component: int) -> Tensor:
    """Fig. 14: a component's features at unit norm, as feature maps × positions.

    Args:
        network: The CBC.
        component: The component's index.
    """
    features = network.component_features()[component]
    return F.normalize(features.flatten(), dim=0).view(len(features), -1)


def upsample(maps: Tensor, size: tuple[int, int]) -> Tensor:
    """Resize maps bicubically, as in the paper, and keep them in [0, 1].

    Args:
        maps: K × h × w.
        size: The result's height and width.
    """
    return F.interpolate(maps[None], size, mode="bicubic", align_corners=False)[0].clamp(0, 1)
