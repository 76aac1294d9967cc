"""Collections of images that are decoded one at a time, on demand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from partwise.core.errors import ImageError
from partwise.data.decoding import name_of, naming_errors, read_shape
from partwise.data.formats.arrays import channels_last
from partwise.data.formats.open_files import contents_of, is_open_file, is_stream
from partwise.data.formats.samples import from_samples, implies_bit_depth, with_known_type
from partwise.data.large.overview import read_image
from partwise.data.picture import REDUCE_ABOVE, ImageShape, Picture


class Images(Protocol):
    """Safe to read from several threads. `read` and `shape` raise ImageError."""

    def __len__(self) -> int: ...

    def name(self, index: int) -> str:
        """The path, or a place in an array such as 'x_train[12]'."""

    def read(self, index: int, reduce_above: int = REDUCE_ABOVE) -> Picture: ...

    def shape(self, index: int) -> ImageShape:
        """The upright shape, without decoding the pixels of a file."""


class Indexable(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> object: ...


@dataclass(frozen=True)
class NotFound:
    """Stands in for a file that a table names, so that its error can name the row."""

    tried: str
    message: str


class ListedImages:
    """Paths, or anything else that the decoder takes."""

    def __init__(self, items: Indexable, title: str = "images") -> None:
        self._items, self._title = items, title
        self._used_up: dict[int, bytes] = {}  # Streams can be read only once: their bytes by id.

    def __len__(self) -> int:
        return len(self._items)

    def name(self, index: int) -> str:
        # Anything but a list may load the image just to hand it over.
        item = self._items[index] if isinstance(self._items, list) else None
        if isinstance(item, NotFound):
            return item.tried
        return name_of(item) or f"{self._title}[{index}]"

    def read(self, index: int, reduce_above: int = REDUCE_ABOVE) -> Picture:
        return read_image(self._item(index), self.name(index), reduce_above)

    def shape(self, index: int) -> ImageShape:
        return read_shape(self._item(index), self.name(index))

    def _item(self, index: int) -> object:
        item = self._items[int(index)]
        if isinstance(item, NotFound):
            raise ImageError(item.message, kind="not_found")
        if isinstance(self._items, list) and is_open_file(item):
            with naming_errors(self.name(index)):
                if id(item) not in self._used_up and is_stream(item):
                    self._used_up[id(item)] = contents_of(item)
            return self._used_up.get(id(item), item)
        return item


class StackedImages:
    """One array of many images, checked once as a whole so that reading each is cheap."""

    def __init__(self, stack: object, title: str) -> None:
        with naming_errors(title):
            array = channels_last(stack, stacked=True)
            self._stack = with_known_type(array) if len(array) else array
        self._title, self._depth_is_known = title, implies_bit_depth(array.dtype, in_memory=True)
        _, height, width, channels = array.shape
        self._shape = ImageShape(height, width, 1 if channels < 3 else 3)

    def __len__(self) -> int:
        return len(self._stack)

    def name(self, index: int) -> str:
        return f"{self._title}[{index}]"

    def read(self, index: int, reduce_above: int = REDUCE_ABOVE) -> Picture:
        samples, name = self._stack[index], self.name(index)
        with naming_errors(name):
            picture = from_samples(samples, reduce_above, depth_is_known=self._depth_is_known)
        return replace(picture, name=name)

    def shape(self, index: int) -> ImageShape:
        return self._shape


class JoinedImages:
    """Chosen rows of several collections, one after another."""

    def __init__(self, parts: Sequence[tuple[Images, np.ndarray]]) -> None:
        self._sources = [images for images, rows in parts for _ in range(len(rows))]
        self._rows = np.concatenate([rows for _, rows in parts])

    def __len__(self) -> int:
        return len(self._rows)

    def name(self, index: int) -> str:
        return self._sources[index].name(self._rows.item(index))

    def read(self, index: int, reduce_above: int = REDUCE_ABOVE) -> Picture:
        return self._sources[index].read(self._rows.item(index), reduce_above)

    def shape(self, index: int) -> ImageShape:
        return self._sources[index].shape(self._rows.item(index))
