"""iCaps' part of the report: its pictures, and checks for failures that accuracy hides."""

from collections.abc import Sequence

import numpy as np
import torch.nn.functional as F
from sklearn.manifold import TSNE
from torch import Tensor

from partwise.core.examples import Examples
from partwise.core.figures import Figure, Scatter, Table
from partwise.core.notices import Notice
from partwise.core.wording import percent, some
from partwise.methods.icaps import pictures, probes
from partwise.methods.icaps.nn.network import Codes, ICaps
from partwise.methods.icaps.probes import (
    ColumnFit,
    Columns,
    Distinctness,
    distinctness,
    fit_columns,
)
from partwise.methods.icaps.statistics import CodeStatistics, draw_all, encode_all, reduced_all

MAP_IMAGES = 600
REBUILT_IMAGES = 256
IMAGES_SHOWN = 10
COLLIDING_COSINE = 0.9
FEWEST_LIVE = 4
COPY_CORRELATION = 0.95
LEAST_WITHIN = 0.02
FOLLOWED_FROM = 0.3
LEAST_KEPT = 0.5


def diagnose(
    network: ICaps,
    statistics: CodeStatistics,
    classes: Sequence[str],
    training: Examples,
    unseen: Examples,
    columns: Columns,
    show_images: bool,
) -> tuple[list[Figure], list[Notice]]:
    checked, codes, accuracies = probes.probe_network(network, training, unseen)
    live = probes.live_dimensions(codes.residuals)
    rebuilt = draw_all(network, Codes(*(code[:REBUILT_IMAGES] for code in codes)))

    grids: list[Figure] = []
    if show_images:
        each = max(1, IMAGES_SHOWN // len(classes))
        shown = checked.sample_per_class(each).sample(IMAGES_SHOWN)
        shown = shown[shown.labels.argsort()]
        names = [classes[label] for label in shown.labels]
        originals = reduced_all(network, shown), encode_all(network, shown), names
        grids += [draw(network, *originals) for draw in (pictures.reconstructions, pictures.swaps)]
    starts = sorted({0, len(classes) // 2})
    mean_residuals = statistics.residual_mean.expand(len(starts), -1)
    typical = Codes(statistics.class_means[starts], mean_residuals)
    grids += pictures.traversals(network, typical, statistics.ranges, [classes[i] for i in starts])
    distinct = distinctness(codes.concepts, checked.labels)
    tables = [
        _distinctness_table(distinct),
        *_column_tables(fit_columns(codes, checked, columns)),
        _probe_table(accuracies, live, network.residuals),
        _information_table(codes, checked.labels),
    ]
    warnings = {
        "copied_concepts": copies(distinct),
        "colliding_classes": collisions(statistics.class_means, classes),
        "dead_residual": dead_residual(live, network.residuals),
        "failed_generator": failed_drawing(rebuilt, reduced_all(network, checked[:REBUILT_IMAGES])),
    }
    notices = [Notice(kind, message) for kind, said in warnings.items() for message in said]
    return [*grids, *tables, *_maps(codes, checked.labels, classes)], notices


def copies(found: Distinctness) -> list[str]:
    """Accuracy, swaps and probes all look fine when c is only a code for the label."""
    if found.within_overall < LEAST_WITHIN:
        return [
            f"The concepts only repeat the class: {percent(found.within_overall)} of their "
            "variance lies within classes, so every image of a class gets the same explanation. "
            "Train on more images, or raise the setting factor_weight."
        ]
    pairs = (found.correlations.triu() > COPY_CORRELATION).nonzero().tolist()
    if not pairs:
        return []
    return [
        f"Some concepts are copies of each other: {some([f'#{a} and #{b}' for a, b in pairs])} "
        f"correlate above {COPY_CORRELATION}, so an explanation counts one reason twice. Lower the "
        "setting concepts, or train on more images."
    ]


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
        "concepts or factor_weight."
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
    if len(images) < 2:
        return []
    kept = 1 - float(F.mse_loss(rebuilt, images) / images.var(0).mean())
    if kept >= LEAST_KEPT:
        return []
    if kept > 0:
        return [
            f"The generator draws only blurs: its reconstructions keep {percent(kept)} of what "
            "differs between images. Read a concept from the real images at its two ends, or train "
            "for more epochs. Predictions don't depend on the drawings."
        ]
    return [
        "The generator has failed: its reconstructions are no closer than the mean image, so its "
        "pictures and the bias check mean nothing. Train for more epochs, or lower learning_rate."
    ]


def _distinctness_table(found: Distinctness) -> Table:
    highest, partners = (column.tolist() for column in found.correlations.max(1))
    closest = [
        f"{r:.2f}, with #{k}" if r else "none" for r, k in zip(highest, partners, strict=True)
    ]
    rows = [(f"#{k}", percent(share), closest[k]) for k, share in enumerate(found.within.tolist())]
    overall = ("all", percent(found.within_overall), f"{found.mean_correlation:.2f} on average")
    return Table(
        "Do the concepts differ?",
        "A concept that hardly varies within a class only repeats the class. Two that correlate "
        "near 1 are copies. Some correlation is natural, since each goes with the class.",
        ["Concept", "Variance within classes", "Highest correlation"],
        [*rows, overall],
    )


def _column_tables(fits: Sequence[ColumnFit]) -> list[Table]:
    def row(fit: ColumnFit) -> tuple[str, ...]:
        within = fit.correlations_within_classes
        order = sorted(range(len(within)), key=lambda part: -within[part])
        parts = [f"#{part} ({within[part]:.2f})" for part in order if within[part] >= FOLLOWED_FROM]
        shares = map(percent, (fit.from_concepts, fit.from_residual))
        return (fit.name, ", ".join(parts) or "none", *shares)

    caption = (
        "For each extra column of your table: the concepts whose rank correlation with it, among "
        f"images of one class, is at least {FOLLOWED_FROM}. Then the share of its variance that "
        "each code predicts. With few images, expect some by chance."
    )
    header = ["Column", "Followed by", "From the concepts", "From the residual"]
    return [Table("What the concepts follow", caption, header, [*map(row, fits)])] if fits else []


def _probe_table(accuracy: probes.Probes, live: int, residuals: int) -> Table:
    return Table(
        "Probes: where the class is held",
        "Simple classifiers, fitted on the codes of training images and scored on unseen ones. "
        "The concepts should give the class away, and the residual should not. The residual "
        f"varies in {live} of its {residuals} dimensions.",
        ["Given only", "Accuracy"],
        [
            ("the concepts, linear", percent(accuracy.label_from_concepts)),
            ("the residual, linear", percent(accuracy.label_from_residual_linear)),
            ("the residual, a small neural network", percent(accuracy.label_from_residual_mlp)),
            ("nothing: the commonest class", percent(accuracy.chance)),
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
