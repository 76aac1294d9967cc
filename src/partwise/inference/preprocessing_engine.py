"""What the two engines of a model's folder share. An ONNX file does its own preprocessing."""

from abc import ABC, abstractmethod

from partwise.backbones.preprocessing import Preprocessing
from partwise.backbones.tiling import TileLayout
from partwise.data.picture import Picture, ValueRange
from partwise.data.roi import Roi
from partwise.inference.engine import InputImage


class PreprocessingEngine(ABC):
    """The part of an `Engine` that follows from the model's preprocessing."""

    @property
    @abstractmethod
    def preprocessing(self) -> Preprocessing: ...

    @property
    def reduce_above(self) -> int:
        return self.preprocessing.reduce_above

    @property
    def value_range(self) -> ValueRange | None:
        return self.preprocessing.value_range

    @property
    def roi(self) -> Roi | None:
        return self.preprocessing.roi

    @property
    def tiles(self) -> TileLayout | None:
        return self.preprocessing.tiles

    @property
    def area(self) -> int:
        return self.preprocessing.height * self.preprocessing.width

    def prepare(self, path: str | None, picture: Picture, display_side: int | None) -> InputImage:
        display = self.preprocessing.display(picture, display_side) if display_side else None
        if display and self.roi:
            display = self.roi.shaded(display)
        return InputImage(path, picture.size, self.preprocessing(picture), display)
