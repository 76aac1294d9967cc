"""The input layer: decoding, sources of labelled images, checks, preprocessing and splits."""

from importlib import import_module
from typing import TYPE_CHECKING

from partwise.data.dataset import Dataset
from partwise.data.decoding import ImageLike, decode
from partwise.data.files import find_images
from partwise.data.images import Images
from partwise.data.limits import Limits
from partwise.data.picture import REDUCE_ABOVE, Picture
from partwise.data.problems import Problem, log_problems
from partwise.data.sources import Source, open_dataset
from partwise.data.sources.table import TableOptions
from partwise.data.splits import assign_folds, hold_out
from partwise.data.surveying import Survey, survey, typical_shape

if TYPE_CHECKING:
    from partwise.data.preprocessing import Preprocessing
    from partwise.data.spool import Pixels, load_pixels

__all__ = [
    "REDUCE_ABOVE",
    "Dataset",
    "ImageLike",
    "Images",
    "Limits",
    "Picture",
    "Pixels",
    "Preprocessing",
    "Problem",
    "Source",
    "Survey",
    "TableOptions",
    "assign_folds",
    "decode",
    "find_images",
    "hold_out",
    "load_pixels",
    "log_problems",
    "open_dataset",
    "survey",
    "typical_shape",
]

# Importing torch takes seconds, and listing or checking data doesn't need it.
_NEEDS_TORCH = {"Preprocessing": "preprocessing", "Pixels": "spool", "load_pixels": "spool"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _NEEDS_TORCH:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_NEEDS_TORCH[name]}"), name)
