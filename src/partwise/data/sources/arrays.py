"""Images and labels side by side: as arrays, tensors, lists or Series, or read from a stream."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import IO, Any

import numpy as np

from partwise.core.errors import InputError
from partwise.core.files import spilled
from partwise.core.wording import argument, counted, quoted
from partwise.data.dataset import Listing
from partwise.data.formats.arrays import as_array, is_tensor
from partwise.data.images import Images, ListedImages, StackedImages
from partwise.data.label_sets import joined, marked, read_lists
from partwise.data.limits import Limits

_MISSING = ("<NA>", "NaT")  # pandas's spellings of None.
_FLAGS = {"0": False, "1": True, "False": False, "True": True}

_CHUNK_BYTES = 1 << 22


def list_arrays(
    images: Any, labels: object, title: str, split: str, *, multi_label: bool = False
) -> Listing:
    collection: Images
    if is_frame(images):
        if len(images.columns) != 1:
            raise not_data(f"A pair that starts with a table of {len(images.columns)} columns")
        images = images[images.columns[0]]
    if is_tensor(images) or (isinstance(images, np.ndarray) and images.dtype.kind not in "OUS"):
        collection = StackedImages(images, title)
    elif isinstance(images, Iterable) and not isinstance(images, str | bytes):
        collection = ListedImages(list(images), title)
    else:
        raise not_data(f"A pair that starts with a {type(images).__name__}")
    names = label_lists(labels, title) if multi_label else label_names(labels, title)
    if len(names) != len(collection):
        raise InputError(
            f"{title} has {counted(len(collection), 'image')} but {counted(len(names), 'label')}. "
            "Give one label per image.",
            kind="bad_labels",
        )
    return Listing(collection, names, [split] * len(names), f"{title} given in Python")


def label_names(labels: Any, title: str) -> list[str]:
    if is_frame(labels):
        return _names_in_frame(labels, title)
    if isinstance(labels, np.ndarray) or is_tensor(labels):
        labels = np.atleast_1d(as_array(labels)).tolist()
    if not isinstance(labels, Iterable) or isinstance(labels, str | bytes):
        raise not_data(f"A pair that ends with a {type(labels).__name__}")
    names = [label_name(label) for label in labels]
    if "" in names:
        raise InputError(
            f"The label of {title}[{names.index('')}] is empty or isn't a single class. "
            "Give each image one name, one number or one one-hot row. If an image may have "
            f"several labels, or none, train with {argument('multi_label', True)}.",
            kind="bad_labels",
        )
    return names


def label_lists(labels: Any, title: str, classes: Sequence[str] = ()) -> list[str]:
    """Each image's labels, from lists or from a 0/1 matrix whose columns are `classes`."""
    if is_frame(labels):
        classes, labels = list(map(str, labels.columns)), labels.to_numpy()
        labels = labels[:, 0] if len(classes) == 1 else labels
    elif hasattr(labels, "toarray"):  # SciPy's sparse matrices
        labels = labels.toarray()
    if not isinstance(labels, Iterable) or isinstance(labels, str | bytes):
        raise not_data(f"A pair that ends with a {type(labels).__name__}")
    rows = [_plain(row) for row in labels]
    if not any(map(is_list, rows)):
        return read_lists(list(map(label_name, rows)))
    lists = [list(map(label_name, row if is_list(row) else [row])) for row in rows]
    cells = list(chain.from_iterable(lists))
    is_rectangle = len(set(map(len, lists))) == 1 and len(lists[0]) > 1
    if not (is_rectangle and 2 * sum(cell in _FLAGS for cell in cells) > len(cells)):
        named = {str(index): name for index, name in enumerate(classes)}
        return [joined(named.get(name, name) for name in row if name) for row in lists]
    for index, row in enumerate(lists):
        if odd := [cell or "nothing" for cell in row if cell not in _FLAGS]:
            message = f"The labels of {title}[{index}] hold {quoted(odd)}. Write 0 or 1."
            raise InputError(message, kind="bad_labels")
    names = classes if len(classes) == len(lists[0]) else list(map(str, range(len(lists[0]))))
    return [marked(names, map(_FLAGS.get, row)) for row in lists]


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple | set | frozenset) or getattr(value, "ndim", 0) == 1


def _plain(value: Any) -> Any:
    value = as_array(value) if is_tensor(value) else value
    return value.tolist() if isinstance(value, np.ndarray) else value


def _names_in_frame(frame: Any, title: str) -> list[str]:
    """One column of labels, or a 0/1 column for each class."""
    titles, values = list(frame.columns), frame.to_numpy()
    if len(titles) == 1:
        return label_names(values, title)
    return [str(titles[int(position)]) for position in label_names(values, title)]


def label_name(label: object) -> str:
    """A label as text, or '' if it names no one class."""
    if isinstance(label, int | str):
        return str(label).strip()
    if isinstance(label, np.ndarray | np.generic) or is_tensor(label):
        label = as_array(label).tolist()
    if isinstance(label, list | tuple):
        if len(label) == 1:
            return label_name(label[0])
        one_hot = label.count(1) == 1 and label.count(0) == len(label) - 1
        return str(label.index(1)) if one_hot else ""
    if isinstance(label, float):
        return "" if np.isnan(label) else str(int(label) if label.is_integer() else label)
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace").strip()
    return "" if label is None or str(label) in _MISSING else str(label)


def is_frame(value: object) -> bool:
    """Whether it is a DataFrame of pandas or polars, neither of which is imported for this."""
    return all(hasattr(type(value), name) for name in ("columns", "to_numpy"))


def not_data(what: str) -> InputError:
    return InputError(
        f"{what} isn't a data set. Give a path, (images, labels), a DataFrame, "
        "a Hugging Face data set, or a torch Dataset of (image, label) pairs.",
        kind="unknown_layout",
    )


def bad_array(name: object, cause: str) -> InputError:
    return InputError(f"{name}: {cause}", kind="bad_array")


def read_values(
    stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype, at_most: int, name: object
) -> np.ndarray:
    """The flat values that an untrusted header promised, from a stream of up to `at_most` bytes."""
    promised = math.prod(shape) * dtype.itemsize
    truncated = bad_array(
        name,
        f"the header promises {promised:,} bytes, more than the file holds. "
        "It is truncated or damaged; copy or download it again.",
    )
    if promised > at_most or min(shape, default=0) < 0:
        raise truncated
    if promised > (limits := Limits.from_environment()).max_array_bytes:
        message = f"{name} is too large, with {promised:,} bytes; "
        raise InputError(f"{message}{limits.describe('max_array_bytes')}.", kind="too_large")
    if not promised:
        raise bad_array(name, f"it is empty, with the shape {shape}. Save it with some images.")
    # A compressed stream's true length is unknown, so space is taken only as data arrives.
    if len(data := spilled(_chunks(stream, promised))) < promised:
        raise truncated
    if stream.read(1):  # Reaching the end also verifies a compressed stream's checksum.
        raise bad_array(name, "it holds more than its header says. Copy or download it again.")
    return data.view(dtype)


def _chunks(stream: IO[bytes], left: int) -> Iterator[bytes]:
    while left and (chunk := stream.read(min(_CHUNK_BYTES, left))):
        left -= len(chunk)
        yield chunk
