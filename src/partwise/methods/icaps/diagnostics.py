"""iCaps' tables and maps in the report, and the check that its concepts are no copies."""

from collections.abc import Sequence

import numpy as np
from sklearn.manifold import TSNE
from torch import Tensor

from partwise.core.examples import Examples
from partwise.core.figures import Figure, Scatter, Table
from partwise.core.notices import Notice
from partwise.core.wording import argument, percent, some
from partwise.methods.icaps import probes
from partwise.methods.icaps.nn.network import Codes
from partwise.methods.icaps.probes import (
    ColumnFit,
    Columns,
    Distinctness,
    Probes,
    distinctness,
    fit_columns,
)

MAP_IMAGES = 600
COPY_CORRELATION = 0.95
LEAST_WITHIN = 0.02
FOLLOWED_FROM = 0.3


def diagnose(
    checked: Examples, codes: Codes, accuracies: Probes, classes: Sequence[str], columns: Columns
) -> tuple[list[Figure], list[Notice]]:
    """The `codes` are those of the `checked` images."""
    distinct = distinctness(codes.concepts, checked.labels)
    figures: list[Figure] = [
        _distinctness_table(distinct),
        *_column_tables(fit_columns(codes, checked, columns)),
        *_probe_tables(accuracies, codes.residuals),
        _information_table(codes, checked.labels),
        *_maps(codes, checked.labels, classes),
    ]
    return figures, [Notice("copied_concepts", message) for message in copies(distinct)]


def copies(found: Distinctness) -> list[str]:
    """Accuracy, swaps and probes all look fine when c is only a code for the label."""
    if found.within_overall < LEAST_WITHIN:
        return [
            "The concepts only repeat the class, so every image of a class gets nearly the same "
            f"explanation: just {percent(found.within_overall)} of their variance lies within "
            "classes. If your images of one class really do differ, train on more of them."
        ]
    pairs = (found.correlations.triu() > COPY_CORRELATION).nonzero().tolist()
    if not (copied := [f"#{first} and #{second}" for first, second in pairs]):
        return []
    return [
        "Some concepts measure nearly the same thing, so an explanation counts one reason twice: "
        f"{some(copied)}. Train on more images, or with a lower `concepts` in "
        f"{argument('settings')}."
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
        shares = (share for share in (fit.from_concepts, fit.from_residual) if share is not None)
        return (fit.name, ", ".join(parts) or "none", *map(percent, shares))

    caption = (
        "For each extra column of your table: the concepts whose rank correlation with it, among "
        f"images of one class, is at least {FOLLOWED_FROM}. Then the share of its variance that "
        "each code predicts. With few images, expect some by chance."
    )
    if not (rows := [*map(row, fits)]):
        return []
    header = ["Column", "Followed by", "From the concepts", "From the residual"][: len(rows[0])]
    return [Table("What the concepts follow", caption, header, rows)]


def _probe_tables(accuracy: Probes, residuals: Tensor) -> list[Table]:
    if not (size := residuals.shape[1]):
        return []
    caption = (
        "Simple classifiers, fitted on the codes of training images and scored on unseen ones. "
        "The concepts should give the class away, and the residual should not. The residual "
        f"varies in {probes.live_dimensions(residuals)} of its {size} dimensions."
    )
    rows = [
        ("the concepts, linear", percent(accuracy.label_from_concepts)),
        ("the residual, linear", percent(accuracy.label_from_residual_linear)),
        ("the residual, a small neural network", percent(accuracy.label_from_residual_mlp)),
        ("nothing: the commonest class", percent(accuracy.chance)),
    ]
    return [Table("Probes: where the class is held", caption, ["Given only", "Accuracy"], rows)]


def _information_table(codes: Codes, labels: Tensor) -> Table:
    kinds = (("concept #", codes.concepts), ("residual ", codes.residuals))
    return Table(
        "Mutual information with the class",
        "For each element on its own, in nats, over bins of equal count. At 0, it says nothing of "
        "the class." + " The residual's should be near that." * bool(codes.residuals.numel()),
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
        f"part in the concepts{', and mix in the residual' * bool(codes.residuals.numel())}."
    )
    kinds = {"concepts": codes.concepts, "residual": codes.residuals}
    panels = {kind: _embedded(values) for kind, values in kinds.items() if values.numel()}
    return [Scatter("Maps of the codes", caption, panels, labels[:MAP_IMAGES].numpy(), classes)]


def _embedded(values: Tensor) -> np.ndarray:
    points = values[:MAP_IMAGES].numpy()
    perplexity = min(30, (len(points) - 1) / 3)
    layout = TSNE(perplexity=perplexity, init="random", max_iter=500, random_state=0)
    return np.asarray(layout.fit_transform(points))
