"""Images and labels that are already Python objects: arrays, lists or a torch Dataset."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from partwise.data.dataset import Listing
from partwise.data.formats.arrays import as_array, is_tensor
from partwise.data.images import Images, ListedImages, StackedImages
from partwise.data.names import TRAIN
from partwise.data.problems import Problem
from partwise.errors import InputError
from partwise.wording import counted, quoted


def list_objects(source: Any, role: str) -> Listing:
    """`role` is '' or 'test ', and starts the names of the images."""
    if isinstance(source, tuple | list) and len(source) == 2:
        return list_arrays(source[0], source[1], f"{role}images", TRAIN)
    is_container = isinstance(source, Mapping | bytes | np.ndarray) or is_tensor(source)
    if not is_container and hasattr(source, "__len__") and hasattr(source, "__getitem__"):
        return _list_pairs(source, f"{role}dataset")
    if not is_container and isinstance(source, Iterable):
        return _list_pairs(list(source), f"{role}dataset")
    raise _not_data(f"A {type(source).__name__}")


def list_arrays(images: Any, labels: object, title: str, split: str) -> Listing:
    collection: Images
    if is_tensor(images) or (isinstance(images, np.ndarray) and images.dtype.kind not in "OUS"):
        collection = StackedImages(images, title)
    elif isinstance(images, Iterable) and not isinstance(images, str | bytes):
        collection = ListedImages(list(images), title)
    else:
        raise _not_data(f"A pair that starts with a {type(images).__name__}")
    names = _label_names(labels, title)
    if len(names) != len(collection):
        raise InputError(
            f"{title} has {counted(len(collection), 'image')} but {counted(len(names), 'label')}. "
            "Give one label per image.",
            kind="bad_labels",
        )
    return Listing(collection, names, [split] * len(names), f"{title} given in Python")


def join_arrays(parts: Sequence[Listing], layout: str) -> Listing:
    return Listing.join([(part, range(len(part.labels))) for part in parts], layout)


class _ImagesOf:
    """The images of a dataset of pairs, fetched one at a time: few datasets are thread-safe."""

    def __init__(self, pairs: Any) -> None:
        self._pairs, self._lock = pairs, threading.Lock()

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, index: int) -> object:
        with self._lock:
            return self._pairs[index][0]


def _list_pairs(pairs: Any, title: str) -> Listing:
    # torchvision's datasets list their labels, which saves loading every image to learn them.
    labels = getattr(pairs, "targets", None)
    if labels is None or len(labels) != len(pairs) or getattr(pairs, "target_transform", None):
        labels = [_label_of(pairs[index], f"{title}[{index}]") for index in range(len(pairs))]
    names, problems = _label_names(labels, title), []
    classes = [str(name) for name in getattr(pairs, "classes", ())]
    by_index = {str(index): name for index, name in enumerate(classes)}
    if by_index.keys() >= set(names):
        names = [by_index[name] for name in names]
    elif classes and (unknown := sorted(set(names) - set(classes) - by_index.keys())):
        message = f"{title} has the labels {quoted(unknown)}, which its `classes` doesn't cover."
        raise InputError(message, kind="bad_labels")
    if unused := sorted(set(classes) - set(names)):
        message = f"{title} has no image of {quoted(unused)}, so those classes are left out."
        problems.append(Problem("unused_class", (), message))
    images, layout = ListedImages(_ImagesOf(pairs), title), f"{title} given in Python"
    return Listing(images, names, [TRAIN] * len(names), layout, problems=problems)


def _label_of(item: object, name: str) -> object:
    if not isinstance(item, tuple | list) or len(item) < 2:
        raise _not_data(f"{name} isn't an (image, label) pair, so this")
    return item[1]


def _label_names(labels: object, title: str) -> list[str]:
    if isinstance(labels, np.ndarray) or is_tensor(labels):
        labels = np.atleast_1d(as_array(labels)).tolist()
    if not isinstance(labels, Iterable) or isinstance(labels, str | bytes):
        raise _not_data(f"A pair that ends with a {type(labels).__name__}")
    names = [_label_name(label) for label in labels]
    if "" in names:
        raise InputError(
            f"The label of {title}[{names.index('')}] is empty or isn't a single class. "
            "Give each image one name, one number or one one-hot row.",
            kind="bad_labels",
        )
    return names


def _label_name(label: object) -> str:
    """A label as text, or '' if it names no one class."""
    if isinstance(label, int | str):
        return str(label).strip()
    if isinstance(label, np.ndarray | np.generic) or is_tensor(label):
        label = as_array(label).tolist()
    if isinstance(label, list | tuple):
        if len(label) == 1:
            return _label_name(label[0])
        one_hot = label.count(1) == 1 and label.count(0) == len(label) - 1
        return str(label.index(1)) if one_hot else ""
    if isinstance(label, float):
        return "" if np.isnan(label) else str(int(label) if label.is_integer() else label)
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace").strip()
    return "" if label is None or str(label) == "<NA>" else str(label)  # <NA> is pandas's None.


def _not_data(what: str) -> InputError:
    return InputError(
        f"{what} isn't a data set. Give a path, (images, labels), "
        "or a torch Dataset of (image, label) pairs.",
        kind="unknown_layout",
    )
