"""iCaps' part of the report: its pictures, and checks for the ways it fails while looking fine."""

from collections.abc import Sequence

import numpy as np
import torch.nn.functional as F
from sklearn.manifold import TSNE
from torch import Tensor

from partwise.icaps import figures, probes
from partwise.icaps.atlas import Atlas, encode_all
from partwise.icaps.measures import draw_all
from partwise.icaps.network import Codes, ICaps
from partwise.method import Examples, Review
from partwise.views import Figure, Scatter, Table
from partwise.wording import percent

PROBE_IMAGES = 10_000
MAP_IMAGES = 600
REBUILT_IMAGES = 256
IMAGES_SHOWN = 10
COLLIDING_COSINE = 0.9
FEWEST_LIVE = 4


def review(
    network: ICaps,
    atlas: Atlas,
    classes: Sequence[str],
    training: Examples,
    unseen: Examples,
    show_images: bool,
) -> Review:
    known, checked = training.sample(PROBE_IMAGES), unseen.sample(PROBE_IMAGES)
    codes = encode_all(network, checked)
    found = probes.probe(encode_all(network, known), known.labels, codes, checked.labels)
    live = probes.live_dimensions(codes.residuals)

    rebuilt = draw_all(network, Codes(*(code[:REBUILT_IMAGES] for code in codes)))

    plates: list[Figure] = []
    if show_images:
        each = max(1, IMAGES_SHOWN // len(classes))
        shown = checked.sample_per_class(each).sample(IMAGES_SHOWN)
        shown = shown[shown.labels.argsort()]
        names = [classes[label] for label in shown.labels]
        plates += [
            draw(network, shown.read(), names) for draw in (figures.reconstructions, figures.swaps)
        ]
    starts = sorted({0, len(classes) // 2})
    typical = Codes(atlas.class_means[starts], atlas.residual_mean.expand(len(starts), -1))
    plates.append(figures.traversals(network, typical, atlas.ranges, [classes[i] for i in starts]))
    return Review(
        [
            *plates,
            _probe_table(found, live, network.residuals),
            _information_table(codes, checked.labels),
            *_maps(codes, checked.labels, classes),
        ],
        [
            *collisions(atlas.class_means, classes),
            *dead_residual(live, network.residuals),
            *failed_drawing(rebuilt, checked[:REBUILT_IMAGES].read()),
        ],
    )


def collisions(class_means: Tensor, classes: Sequence[str]) -> list[str]:
    """L_M fixes only lengths, so accuracy stays high when two classes point the same way."""
    directions = F.normalize(class_means)
    cosines = (directions @ directions.T).triu(1)
    if cosines.max() < COLLIDING_COSINE:
        return []
    first, second = divmod(int(cosines.argmax()), len(classes))
    return [
        f"Classes collide in the concepts: '{classes[first]}' and '{classes[second]}' have nearly "
        "the same values, so swaps and counterfactuals will confuse them. Raise the setting "
        "concepts or separation_weight."
    ]


def dead_residual(live: int, residuals: int) -> list[str]:
    if live >= min(FEWEST_LIVE, residuals):
        return []
    return [
        f"The residual has died: it varies in only {live} of its {residuals} dimensions, so style "
        "may have moved into the concepts. Train for more epochs, or lower the setting kl_weight."
    ]


def failed_drawing(rebuilt: Tensor, images: Tensor) -> list[str]:
    """C_C learns without G, so accuracy stays high when G draws nothing."""
    if len(images) < 2 or F.mse_loss(rebuilt, images) < images.var(0).mean():
        return []
    return [
        "The generator has failed: its reconstructions are no closer than the mean image, so its "
        "pictures and the bias check mean nothing. Train for more epochs, or lower learning_rate."
    ]


def _probe_table(found: probes.Probes, live: int, residuals: int) -> Table:
    return Table(
        "Probes: where the class is held",
        "Simple classifiers, fitted on the codes of training images and scored on unseen ones. "
        "The concepts should give the class away, and the residual should not. The residual "
        f"varies in {live} of its {residuals} dimensions.",
        ["Given only", "Accuracy"],
        [
            ("the concepts, linear", percent(found.from_concepts)),
            ("the residual, linear", percent(found.from_residuals_linear)),
            ("the residual, a small neural network", percent(found.from_residuals_mlp)),
            ("nothing: the commonest class", percent(found.chance)),
        ],
    )


def _information_table(codes: Codes, labels: Tensor) -> Table:
    kinds = (("concept #", codes.concepts), ("residual ", codes.residuals))
    return Table(
        "Mutual information with the class",
        "For each element on its own, in nats, over bins of equal count. Every concept should be "
        "well above every element of the residual.",
        ["Element", "Nats"],
        [
            (f"{kind}{index}", f"{nats:.2f}")
            for kind, values in kinds
            for index, nats in enumerate(probes.information(values, labels))
        ],
    )


def _maps(codes: Codes, labels: Tensor, classes: Sequence[str]) -> list[Scatter]:
    if len(labels) < 5:
        return []
    caption = (
        "t-SNE places similar codes close together, and each dot is an image. The classes should "
        "part in the concepts, and mix in the residual."
    )
    panels = {"concepts": _embedded(codes.concepts), "residual": _embedded(codes.residuals)}
    return [Scatter("Maps of the codes", caption, panels, labels[:MAP_IMAGES].numpy(), classes)]


def _embedded(values: Tensor) -> np.ndarray:
    points = values[:MAP_IMAGES].numpy()
    perplexity = min(30, (len(points) - 1) / 3)
    layout = TSNE(perplexity=perplexity, init="random", max_iter=500, random_state=0)
    return np.asarray(layout.fit_transform(points))
