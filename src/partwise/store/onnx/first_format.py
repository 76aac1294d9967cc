"""ONNX files of format 1, which hold their verdicts but not the rule that gave them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from partwise.core.errors import InputError
from partwise.core.results import Evidence, Prediction
from partwise.decision.base import Calibration
from partwise.inference.engine import Kind, Outputs
from partwise.inference.postprocessor import Part, Postprocessor

_UNKNOWN = Calibration(1.0, "training", 0)


@dataclass(frozen=True)
class FirstOutputs(Outputs):
    confidence: np.ndarray | None = None
    rejected: np.ndarray | None = None

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        contributions = arrays["contributions"]
        if "boxes" in arrays:
            absent = np.where(contributions == 0, Kind.UNUSED, Kind.ABSENT)
            kinds = np.where(arrays["boxes"].any(axis=2), Kind.PRESENT, absent)
        else:
            kinds = np.full(contributions.shape, Kind.CONCEPT)
        unknown = np.full(contributions.shape, np.nan)
        return super().of(
            {**arrays, "kinds": kinds, "values": unknown, "familiarity": unknown[:, 0]}
        )


@dataclass(frozen=True, kw_only=True)
class FirstReadout(Postprocessor):
    """Whatever depends on its stand-in for a calibration is replaced, or left out."""

    calibration: Calibration = _UNKNOWN

    @classmethod
    def of(cls, metadata: Mapping[str, str]) -> Self:
        classes, ids, names = (
            json.loads(metadata[key]) for key in ("classes", "component_ids", "components")
        )
        parts = tuple(map(Part, ids, names))
        return cls(model_id=metadata["model_id"], classes=tuple(classes), parts=parts)

    def prediction(self, path: str | None, outputs: Outputs) -> Prediction:
        confidence, rejected = (vars(outputs)[name].item() for name in ("confidence", "rejected"))
        prediction = super().prediction(path, outputs)
        return replace(prediction, confidence=confidence, rejected=rejected, probabilities=None)

    def _evidence(self, outputs: Outputs) -> tuple[Evidence, ...]:
        return tuple(replace(item, value=None) for item in super()._evidence(outputs))


def too_old(purpose: str) -> InputError:
    return InputError(
        f"This file was exported by an earlier release, and holds too little to {purpose}. "
        "Export the model again.",
        kind="older_format",
    )
