"""Labelled images as training and the audits read them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from partwise.core.console import progress
from partwise.core.tiles import Region, Tiles

Labels = TypeVar("Labels", Tensor, np.ndarray)


class Rows(Protocol):
    """Random access to one tensor per image of a data set."""

    def __getitem__(self, rows: np.ndarray, /) -> Tensor: ...


@dataclass(frozen=True)
class Examples:
    """Labelled images, read from disk a batch at a time.

    `labels` are classes (N) or, if an image may have several, a mask (N × C). Large images are
    read as columns of their `tiles`, which have their own rows in `inputs`, `pixels` and `marks`.
    """

    inputs: Rows
    pixels: Rows
    encode: Callable[[Tensor], Tensor]  # from any pixels to inputs
    rows: np.ndarray
    labels: Tensor
    embeddings: Callable[[np.ndarray], np.ndarray] | None = None  # a backbone's, for some rows
    marks: Rows | None = None  # the cells that the user marked: N × H × W, perhaps none
    tiles: Tiles | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Tensor | np.ndarray | slice) -> "Examples":
        """A subset, by positions or by a mask."""
        positions = np.arange(len(self))[chosen.numpy() if isinstance(chosen, Tensor) else chosen]
        return replace(self, rows=self.rows[positions], labels=self.labels[positions])

    @property
    def multi_label(self) -> bool:
        return self.labels.ndim == 2

    def classes(self) -> list[int]:
        """Those that any of them has."""
        found = self.labels.any(0).nonzero().flatten() if self.multi_label else self.labels.unique()
        return found.tolist()

    def has(self, label: int) -> Tensor:
        return having(self.labels, label)

    def mask(self, classes: int) -> Tensor:
        """Whether each has each class: N × C."""
        return self.labels if self.multi_label else self.labels[:, None] == torch.arange(classes)

    def read(self) -> Tensor:
        return self._read(self.inputs)

    def read_marks(self) -> Tensor | None:
        return None if self.marks is None else self._read(self.marks)

    def in_tiles(self) -> "Examples":
        """Each tile as an image of its own, with its image's label. A small image is one tile."""
        if self.tiles is None:
            return self
        rows = np.flatnonzero(np.isin(self.tiles.images, self.rows))[len(self) :]
        order = self.rows.argsort()
        labels = self.labels[order[self.rows[order].searchsorted(self.tiles.images[rows])]]
        return replace(self, rows=rows, labels=labels, embeddings=None, tiles=None)

    def in_tile(self, row: int, region: Region) -> tuple[int, Region]:
        """A classifier's region of an image, as a row of `pixels` and a region of those."""
        return self.tiles.in_tile(row, region) if self.tiles else (row, region)

    def in_image(self, row: int, region: Region) -> Region:
        return self.tiles.in_image(row, region) if self.tiles else region

    def batches(self, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        return ((chunk.read(), chunk.labels) for chunk in self.chunks(size))

    def chunks(self, size: int) -> Iterator["Examples"]:
        size = 1 if self.tiles else size
        for start in range(0, len(self), size):
            chunk = slice(start, start + size)
            yield replace(self, rows=self.rows[chunk], labels=self.labels[chunk])

    def collect(
        self, size: int, compute: Callable[["Examples"], Sequence[Tensor]], title: str | None = None
    ) -> list[Tensor]:
        """Results with a row for each example, computed a chunk at a time.

        They are allocated once. Small tensors kept between large ones fragment the heap, which
        would then grow with every chunk.
        """
        columns: list[Tensor] = []
        done = 0
        with progress(title, len(self)) if title else nullcontext() as advance:
            for chunk in self.chunks(size):
                parts = compute(chunk)
                columns = columns or [part.new_empty(len(self), *part.shape[1:]) for part in parts]
                for column, part in zip(columns, parts, strict=True):
                    column[done : done + len(chunk)] = part
                done += len(chunk)
                if advance:
                    advance(len(chunk))
        return columns

    def sample(self, count: int) -> "Examples":
        """At most `count` of them, drawn at random."""
        return self[torch.randperm(len(self))[:count]]

    def sample_per_class(self, count: int) -> "Examples":
        """At most `count` of each class, drawn at random.

        With several labels, it has as many with and without each label, and they overlap.
        """
        order = torch.randperm(len(self))
        labels = self.labels[order]
        if self.multi_label:
            turns = labels.cumsum(0).where(labels, (~labels).cumsum(0))
            return self[order[(turns <= count).any(1)]]
        return self[torch.cat([order[labels == label][:count] for label in labels.unique()])]

    def class_weights(self, classes: int, balance: float) -> Tensor:
        """At `balance` 0 every image weighs the same, and at 1 every class does.

        With several labels they are 2 × C: for images without each label, and with it.
        """
        if self.multi_label:
            counts = torch.stack([~self.labels, self.labels]).sum(1)
        else:
            counts = self.labels.bincount(minlength=classes)
        return counts.clamp_min(1).float() ** -balance

    def of_class(self, label: int) -> "Examples":
        return self[self.has(label)]

    def of_classes(self, chosen: Tensor) -> "Examples":
        """Those that have any of the classes in a mask (C), or that have no label at all."""
        if not self.multi_label:
            return self[chosen[self.labels]]
        return self[self.labels[:, chosen].any(1) | ~self.labels.any(1)]

    def marked(self) -> "Examples":
        """Those on which the user has marked something."""
        if not self or (marks := self.read_marks()) is None:
            return self[:0]
        return self[marks.flatten(1).any(1)]

    def focused(self) -> "Examples":
        """The same, but a marked image shows only its marked cells, repeated to fill its grid.

        Whatever a network then learns from that image, it learns from what is marked.
        """
        if self.marks is None:
            return self
        return replace(self, inputs=_Focused(self.inputs, self.marks), marks=None)

    def _read(self, source: Rows) -> Tensor:
        """Shorter columns repeat their tiles, which changes no maximum."""
        if self.tiles is None:
            return source[self.rows]
        of_images = [self.tiles.of(row) for row in self.rows]
        rows = np.stack([np.resize(tiles, max(map(len, of_images))) for tiles in of_images])
        return as_columns(source[rows.ravel()], len(self))


def as_columns(tiles: Tensor, images: int) -> Tensor:
    """From (images · T) × … × H × W to images × … × (T · H) × W."""
    return torch.unflatten(tiles, 0, (images, -1)).movedim(1, -3).flatten(-3, -2)


def having(labels: Labels, label: int) -> Labels:
    """Which images have this class, or this among their labels."""
    return labels[:, label] if labels.ndim == 2 else labels == label


def joined(parts: Sequence[Examples]) -> Examples:
    rows, labels = np.concatenate([p.rows for p in parts]), torch.cat([p.labels for p in parts])
    return replace(parts[0], rows=rows, labels=labels)


@dataclass(frozen=True)
class Mapped:
    rows: Rows
    function: Callable[[Tensor], Tensor]

    @torch.no_grad()
    def __getitem__(self, rows: np.ndarray) -> Tensor:
        return self.function(self.rows[rows])


@dataclass(frozen=True)
class _Focused:
    inputs: Rows
    marks: Rows

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        grids = self.inputs[rows].clone()
        for grid, marked in zip(grids, self.marks[rows], strict=True):
            if count := int(marked.sum()):
                turns = torch.arange(marked.numel()).view_as(marked) % count
                grid.copy_(grid[:, marked][:, turns])
        return grids
