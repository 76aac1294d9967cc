"""Turn a folder of labelled images into a classifier that shows its reasons."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from partwise import cbc, icaps
    from partwise.api.checking import Findings, check
    from partwise.api.model import Model, load
    from partwise.api.training import train
    from partwise.data import Problem, TableOptions
    from partwise.errors import ImageError, InputError, ModelError, PartwiseError, TrainingError
    from partwise.findings import Audit, Edit, Export, Robustness, Suspect
    from partwise.results import (
        ClassMetrics,
        Evidence,
        Explanation,
        Failure,
        Generated,
        Info,
        Metrics,
        Prediction,
    )

__all__ = [
    "Audit",
    "ClassMetrics",
    "Edit",
    "Evidence",
    "Explanation",
    "Export",
    "Failure",
    "Findings",
    "Generated",
    "ImageError",
    "Info",
    "InputError",
    "Metrics",
    "Model",
    "ModelError",
    "PartwiseError",
    "Prediction",
    "Problem",
    "Robustness",
    "Suspect",
    "TableOptions",
    "TrainingError",
    "cbc",
    "check",
    "icaps",
    "load",
    "train",
]

# Importing torch takes seconds, so each name is imported on first use, lightest module first.
_MODULES = ("errors", "results", "findings", "data", "api.checking", "api.model", "api.training")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("cbc", "icaps"):
            return import_module(f"partwise.{name}")
        if name in __all__:
            for module in _MODULES:
                if name in (found := vars(import_module(f"partwise.{module}"))):
                    return found[name]
        raise AttributeError(f"module 'partwise' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
