"""Data with a normal class, in which any class that training never shows is `unusual`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from partwise.core.console import log
from partwise.core.errors import InputError, bad_setting
from partwise.core.notices import Notice
from partwise.core.wording import argument, counted, quoted
from partwise.data import names
from partwise.data.dataset import UNMARKED, Dataset, Listing
from partwise.data.names import TEST, TRAIN, VALIDATION, casefold, class_named

UNUSUAL = "unusual"


def with_unmarked_named(listing: Listing, normal: str | None) -> Listing:
    """Images with nothing marked join the class of good parts, or else become that class."""
    if UNMARKED not in listing.labels:
        return listing
    name = normal or next(filter(names.is_normal_name, listing.labels), "good")
    return replace(listing, labels=[name if old == UNMARKED else old for old in listing.labels])


def commonest_if_normal(dataset: Dataset) -> str | None:
    """The class of good parts, if none is larger. A few empty scenes don't make an inspection."""
    counts = dataset.counts(dataset.rows(TRAIN))
    commonest = compress(dataset.classes, counts == counts.max())
    return next(filter(names.is_normal_name, commonest), None)


def with_normal(dataset: Dataset, named: str | None) -> Dataset:
    """For training. A lone class whose name says that it is normal needs no naming."""
    if dataset.multi_label:
        if named is None:
            return dataset
        raise bad_setting(
            f"With {argument('multi_label')}, a good part is one that has no label, so there is no "
            f"normal class. Leave out {argument('normal')}."
        )
    held_out = np.setdiff1d(dataset.labels, dataset.labels[dataset.rows(TRAIN)])
    train_classes = [name for label, name in enumerate(dataset.classes) if label not in held_out]
    if named is None and len(train_classes) == 1 and names.is_normal_name(train_classes[0]):
        named = train_classes[0]
    if named is None:
        return dataset
    if UNUSUAL in map(casefold, train_classes):
        raise InputError(
            f"With a normal class, '{UNUSUAL}' is the model's own label for a defect that it has "
            "no name for. Give that class another name, such as 'other'.",
            kind="bad_labels",
        )
    return relabelled(dataset, train_classes, class_named(str(named), train_classes))


def relabelled(dataset: Dataset, train_classes: Sequence[str], normal: str) -> Dataset:
    """With these classes, and then `unusual`, which takes the images of all others."""
    position = {casefold(name): label for label, name in enumerate(train_classes)}
    others = [name for name in dataset.classes if casefold(name) not in position]
    if namesakes := [name for name in others if casefold(name) in names.PLAIN_NORMAL_NAMES]:
        raise InputError(
            f"The class {quoted(namesakes)} would count as a defect, since the normal class is "
            f"'{normal}'. If those images are good parts, label them '{normal}'. If they are "
            "defects, give the class another name.",
            kind="unknown_class",
        )
    if others:
        message = (
            "No training image is labelled %s. Those images only test whether the model finds "
            "defects that it has never seen, which it calls '%s'."
        )
        log.info(message, quoted(others), UNUSUAL)
    new = np.array([position.get(casefold(name), len(train_classes)) for name in dataset.classes])
    labels, splits, problems = new[dataset.labels], dataset.splits, dataset.problems
    if (moved := (splits == VALIDATION) & (labels == len(train_classes))).any():
        message = (
            f"Moved {counted(int(moved.sum()), 'validation image')} to the test split: a class "
            "with no training images can test the model, but can't calibrate it."
        )
        splits, problems = np.where(moved, TEST, splits), (*problems, Notice("moved", message))
    return replace(
        dataset,
        classes=(*train_classes, UNUSUAL),
        labels=labels,
        splits=splits,
        problems=problems,
        normal=normal,
        kinds=np.array(dataset.classes)[dataset.labels],
    )
