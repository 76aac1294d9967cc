"""Labelled images, listed but not decoded."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from partwise.core.errors import InputError
from partwise.core.notices import Notice
from partwise.core.wording import quoted
from partwise.data.images import Images, JoinedImages
from partwise.data.label_sets import SEPARATOR, labels_in, marked
from partwise.data.limits import Limits
from partwise.data.marks import Annotation, Mark
from partwise.data.names import TEST, TRAIN, VALIDATION, casefold, lookalikes, natural_key

UNMARKED = "(nothing marked)"
"""A listing's label for an image on which the annotations mark nothing, until it gets a name."""


class Correction(NamedTuple):
    """A label for one of a data set's images, or for one more."""

    path: str
    label: str
    group: str = ""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Every array and column has one entry per image."""

    images: Images
    classes: tuple[str, ...]
    labels: np.ndarray
    """Indices into `classes` or, if an image may have several, a mask of images × classes."""
    splits: np.ndarray
    """'train', 'validation' or 'test'."""
    groups: np.ndarray | None
    """The patient, part or other group as text, and '' for an image that has none."""
    columns: Mapping[str, Sequence[str]]
    layout: str
    problems: tuple[Notice, ...]
    annotations: Mapping[str, Sequence[Annotation]] = field(default_factory=dict)
    """By the image's name. `marks` come from these, for the commands that need them."""
    normal: str | None = None
    """The class of good parts. With one, the last class is `unusual`."""
    kinds: np.ndarray | None = None
    """With a normal class, each image's class as the data name it."""
    marks: Sequence[Mark | None] | None = None
    """Where each image shows its class, if that is known of any. An empty mask is None too."""
    masks_given: bool = False
    """Whether the user named the masks, rather than partwise finding them with the images."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def train_classes(self) -> tuple[str, ...]:
        """The classes that need training images."""
        return self.classes if self.normal is None else self.classes[:-1]

    @property
    def multi_label(self) -> bool:
        return self.labels.ndim == 2

    @property
    def evaluation_split(self) -> str:
        """The split on which to measure a model."""
        return next(name for name in (TEST, VALIDATION, TRAIN) if name in self.splits)

    def label_of(self, row: int) -> str:
        label = self.labels[row]
        return marked(self.classes, label) if self.multi_label else self.classes[label]

    def given_label_of(self, row: int) -> str:
        """As the data name it, even where it counts as `unusual`."""
        return self.label_of(row) if self.kinds is None else str(self.kinds[row])

    def counts(self, rows: np.ndarray) -> np.ndarray:
        """How many of these images each class has."""
        labels = self.labels[rows]
        return (
            labels.sum(0) if self.multi_label else np.bincount(labels, minlength=len(self.classes))
        )

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.splits == split)

    def count_grouped(self, split: str) -> int:
        return 0 if self.groups is None else int((self.groups[self.rows(split)] != "").sum())

    def groups_and_kinds(self, rows: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
        """What figures are broken down by, for these rows."""
        groups, kinds = (
            None if column is None else column[rows] for column in (self.groups, self.kinds)
        )
        return groups, kinds

    def labels_for(self, classes: Sequence[str], rows: np.ndarray) -> np.ndarray:
        """The labels of `rows` in terms of a trained model's classes, matched by name."""
        position = {casefold(name): index for index, name in enumerate(classes)}
        translated = np.array([position.get(casefold(name), -1) for name in self.classes], np.int64)
        if unknown := list(compress(self.classes, (self.counts(rows) > 0) & (translated < 0))):
            raise InputError(
                f"The model doesn't know {quoted(unknown)}; its classes are {quoted(classes, 10)}. "
                "Correct those labels, remove those images, or train a model that includes them.",
                kind="unknown_class",
            )
        labels = self.labels[rows]
        if self.multi_label:
            return np.asarray(labels @ (translated[:, None] == np.arange(len(classes))))
        return np.asarray(translated[labels])


@dataclass
class Listing:
    """What a source has found, with labels still spelled as they were there."""

    images: Images
    labels: list[str]
    splits: list[str]
    layout: str
    groups: list[str] | None = None
    columns: dict[str, list[str]] = field(default_factory=dict)
    class_folders: list[str] = field(default_factory=list)
    """Classes that exist even if they have no image."""
    problems: list[Notice] = field(default_factory=list)
    annotations: dict[str, list[Annotation]] = field(default_factory=dict)
    """By the image's name."""
    mask_column: str | None = None
    """The user's masks, if they turned out to be a table's column."""
    masks: list[Path] = field(default_factory=list)
    """The files among the images that were left out as their masks."""

    def __len__(self) -> int:
        return len(self.labels)

    def names(self) -> list[str]:
        return [self.images.name(row) for row in range(len(self))]

    @classmethod
    def chain(cls, listings: Sequence[Self], layout: str) -> Self:
        """Every row of each listing, one after another."""
        return cls.join([(listing, range(len(listing))) for listing in listings], layout)

    @classmethod
    def join(cls, parts: Sequence[tuple[Self, Sequence[int]]], layout: str) -> Self:
        """The given rows of each listing, one after another."""

        def joined(columns: Sequence[list[str] | None]) -> list[str]:
            return [
                column[row] if column else ""
                for column, (_, rows) in zip(columns, parts, strict=True)
                for row in rows
            ]

        listings = [listing for listing, _ in parts]
        groups = [listing.groups for listing in listings]
        titles = dict.fromkeys(title for listing in listings for title in listing.columns)
        return cls(
            JoinedImages([(part.images, np.array(rows, np.int64)) for part, rows in parts]),
            joined([listing.labels for listing in listings]),
            joined([listing.splits for listing in listings]),
            layout,
            joined(groups) if any(groups) else None,
            {title: joined([part.columns.get(title) for part in listings]) for title in titles},
            [name for listing in listings for name in listing.class_folders],
            [problem for listing in listings for problem in listing.problems],
            {name: found for part in listings for name, found in part.annotations.items()},
            next(filter(None, (listing.mask_column for listing in listings)), None),
            [file for listing in listings for file in listing.masks],
        )

    def one_row_an_image(self) -> Self:
        """Where several rows each give an image one of its labels, the first gets them all."""
        rows = defaultdict(list)
        for row, image in enumerate(zip(self.names(), self.splits, strict=True)):
            rows[image].append(row)
        merged = self.join([(self, [first for first, *_ in rows.values()])], self.layout)
        merged.labels = [SEPARATOR.join(self.labels[row] for row in same) for same in rows.values()]
        return merged

    def to_dataset(self, *, multi_label: bool = False) -> Dataset:
        uses = self.labels + self.class_folders
        names = chain.from_iterable(map(labels_in, uses)) if multi_label else uses
        class_of, merges = _merge_spellings(Counter(names))
        classes = sorted(set(class_of.values()), key=natural_key)
        if len(classes) > (limits := Limits.from_environment()).max_classes:
            raise InputError(
                f"There are {len(classes):,} classes; {limits.describe('max_classes')}. "
                "Check that the labels are classes, not identifiers or measurements.",
                kind="too_many_classes",
            )
        position = {name: index for index, name in enumerate(classes)}
        if multi_label:
            labels = np.zeros((len(self), len(classes)), bool)
            for row, text in enumerate(self.labels):
                labels[row, [position[class_of[label]] for label in labels_in(text)]] = True
        else:
            labels = np.array([position[class_of[label]] for label in self.labels], np.int64)
        return Dataset(
            images=self.images,
            classes=tuple(classes),
            labels=labels,
            splits=np.array(self.splits, "U10"),
            groups=np.array(self.groups) if self.groups and any(self.groups) else None,
            columns=self.columns,
            layout=self.layout,
            problems=(*self.problems, *merges),
            annotations=self.annotations,
        )


def _merge_spellings(uses: Counter[str]) -> tuple[dict[str, str], list[Notice]]:
    """Map each spelling to its class's most common one."""
    variants = defaultdict(list)
    for spelling, _count in uses.most_common():
        variants[casefold(spelling)].append(spelling)
    class_of, problems = {}, []
    for spellings in variants.values():
        name = unicodedata.normalize("NFC", spellings[0]).strip() or spellings[0]
        class_of.update(dict.fromkeys(spellings, name))
        if len(spellings) > 1:
            message = (
                f"{quoted(spellings)} differ only in case, in invisible characters such as the "
                f"kind of space, or in the encoding of accents, so they are one class, '{name}'."
            )
            problems.append(Notice("merged_spellings", message, severity="minor"))
    for names in lookalikes(dict.fromkeys(class_of.values())):
        message = (
            f"{quoted(names)} look alike, but are read as different classes. If they are one, "
            "spell them the same. A spreadsheet or a program may have saved them differently."
        )
        problems.append(Notice("similar_classes", message))
    return class_of, problems
