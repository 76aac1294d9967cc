"""Digits labelled odd or even, so that which digit it is varies within a class."""

from pathlib import Path

from partwise.core.errors import InputError
from partwise.core.wording import quoted
from partwise.data.dataset import Listing
from partwise.data.sources import open_dataset


def list_odd_or_even(path: Path) -> Listing:
    """The digit becomes an extra column."""
    dataset = open_dataset(path)
    if not all(name.isdecimal() for name in dataset.classes):
        message = f"This experiment needs digits, and {path} has {quoted(dataset.classes)}."
        raise InputError(message, kind="no_images")
    digits = [dataset.classes[label] for label in dataset.labels]
    labels = ["odd" if int(digit) % 2 else "even" for digit in digits]
    splits, layout = dataset.splits.tolist(), f"{dataset.layout}, as odd or even"
    return Listing(dataset.images, labels, splits, layout, columns={"digit": digits})
