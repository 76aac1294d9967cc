"""A torch Dataset, or any other sequence of (image, label) pairs."""

import threading
from collections.abc import Callable
from operator import itemgetter
from typing import Any

from partwise.core.errors import InputError
from partwise.core.notices import Notice
from partwise.core.wording import quoted
from partwise.data.dataset import Listing
from partwise.data.images import ListedImages
from partwise.data.names import TRAIN
from partwise.data.sources.arrays import label_lists, label_names, not_data


class ImagesOf:
    """The images of a data set, fetched one at a time: few data sets are thread-safe."""

    def __init__(self, items: Any, image_of: Callable[[Any], object]) -> None:
        self._items, self._image_of, self._lock = items, image_of, threading.Lock()

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> object:
        with self._lock:
            return self._image_of(self._items[index])


def list_pairs(pairs: Any, title: str, *, multi_label: bool = False) -> Listing:
    layout = f"{title} given in Python"
    if not _classes_of(pairs) and any(map(_classes_of, _parts_of(pairs))):
        # Each part of this ConcatDataset numbers its classes in its own way.
        parts = [
            list_pairs(part, f"{title}.datasets[{i}]", multi_label=multi_label)
            for i, part in enumerate(pairs.datasets)
        ]
        listing = Listing.chain(parts, layout)
        listing.problems.clear()  # A class that one part lacks may be in another.
        return listing
    # torchvision's datasets list their labels, which saves loading every image to learn them.
    labels = getattr(pairs, "targets", None)
    if labels is None or len(labels) != len(pairs) or getattr(pairs, "target_transform", None):
        labels = [_label_of(pairs, index, title) for index in range(len(pairs))]
    if multi_label:
        names, problems = label_lists(labels, title, _classes_of(pairs)), list[Notice]()
    else:
        names, problems = _named(label_names(labels, title), _classes_of(pairs), title)
    images = ListedImages(ImagesOf(pairs, itemgetter(0)), title)
    return Listing(images, names, [TRAIN] * len(names), layout, problems=problems)


def _named(labels: list[str], classes: list[str], title: str) -> tuple[list[str], list[Notice]]:
    """Labels that are positions in `classes` become those names."""
    by_index = {str(index): name for index, name in enumerate(classes)}
    if by_index.keys() >= set(labels):
        labels = [by_index[label] for label in labels]
    elif classes and (unknown := sorted(set(labels) - set(classes) - by_index.keys())):
        message = (
            f"{title} has the labels {quoted(unknown)}, but its `classes` has no names for them. "
            "Add those names, or correct the labels."
        )
        raise InputError(message, kind="bad_labels")
    if unused := sorted(set(classes) - set(labels)):
        message = f"{title} has no image of {quoted(unused)}, so those classes are left out."
        return labels, [Notice("unused_class", message)]
    return labels, []


def _classes_of(pairs: Any) -> list[str]:
    """A Subset has its parent's names, and a ConcatDataset those that all its parts share."""
    if (classes := getattr(pairs, "classes", None)) is not None:
        return [str(name) for name in classes]
    if hasattr(pairs, "dataset") and hasattr(pairs, "indices"):
        return _classes_of(pairs.dataset)
    of_parts = {tuple(_classes_of(part)) for part in _parts_of(pairs)}
    return list(of_parts.pop()) if len(of_parts) == 1 else []


def _parts_of(pairs: Any) -> list[Any]:
    return list(pairs.datasets) if hasattr(pairs, "cumulative_sizes") else []


def _label_of(pairs: Any, index: int, title: str) -> object:
    if not isinstance(item := pairs[index], tuple | list) or len(item) < 2:
        raise not_data(f"{title}[{index}] isn't an (image, label) pair, so this")
    return item[1]
