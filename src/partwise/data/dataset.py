"""Labelled images, listed but not decoded."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from partwise.data.images import Images, JoinedImages
from partwise.data.limits import Limits
from partwise.data.names import fold, natural_key
from partwise.data.problems import Problem
from partwise.errors import InputError
from partwise.wording import quoted


@dataclass(frozen=True, eq=False)
class Dataset:
    """Every array and column has one entry per image."""

    images: Images
    classes: tuple[str, ...]
    labels: np.ndarray
    """Indices into `classes`."""
    splits: np.ndarray
    """'train', 'validation' or 'test'."""
    groups: np.ndarray | None
    """The patient, part or other group as text, and '' for an image that has none."""
    columns: Mapping[str, Sequence[str]]
    layout: str
    problems: tuple[Problem, ...]

    def __len__(self) -> int:
        return len(self.labels)

    def rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.splits == split)

    def labels_for(self, classes: Sequence[str], rows: np.ndarray) -> np.ndarray:
        """The labels of `rows` as indices into a trained model's classes, matched by name."""
        position = {fold(name): index for index, name in enumerate(classes)}
        translated = np.array([position.get(fold(name), -1) for name in self.classes], np.int64)
        own = self.labels[rows]
        if unknown := [self.classes[label] for label in np.unique(own[translated[own] < 0])]:
            raise InputError(
                f"The model doesn't know {quoted(unknown)}; its classes are {quoted(classes, 10)}. "
                "Rename or remove those images' class, or train with it.",
                kind="unknown_class",
            )
        return np.asarray(translated[own])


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
    problems: list[Problem] = field(default_factory=list)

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
        )

    def to_dataset(self) -> Dataset:
        class_of, merges = _merge_spellings(Counter(self.labels + self.class_folders))
        classes = sorted(set(class_of.values()), key=natural_key)
        if len(classes) > (limits := Limits.from_environment()).max_classes:
            raise InputError(
                f"There are {len(classes):,} classes; {limits.describe('max_classes')}. "
                "Check that the labels are classes, not identifiers or measurements.",
                kind="too_many_classes",
            )
        position = {name: index for index, name in enumerate(classes)}
        return Dataset(
            images=self.images,
            classes=tuple(classes),
            labels=np.array([position[class_of[label]] for label in self.labels], np.int64),
            splits=np.array(self.splits, "U10"),
            groups=np.array(self.groups) if self.groups and any(self.groups) else None,
            columns=self.columns,
            layout=self.layout,
            problems=(*self.problems, *merges),
        )


def _merge_spellings(uses: Counter[str]) -> tuple[dict[str, str], list[Problem]]:
    """Map each spelling to its class's most common one."""
    variants = defaultdict(list)
    for spelling, _count in uses.most_common():
        variants[fold(spelling)].append(spelling)
    class_of, problems = {}, []
    for spellings in variants.values():
        name = unicodedata.normalize("NFC", spellings[0]).strip() or spellings[0]
        class_of.update(dict.fromkeys(spellings, name))
        if len(spellings) > 1:
            message = (
                f"{quoted(spellings)} differ only in case, spaces or the encoding of accents, "
                f"so they are one class, '{name}'."
            )
            problems.append(Problem("merged_spellings", (), message))
    return class_of, problems
