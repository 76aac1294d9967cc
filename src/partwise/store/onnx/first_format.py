"""ONNX files of format 1. A graph can't be converted, so these adapt its five outputs instead."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from partwise.core.errors import InputError
from partwise.core.outputs import Kind, Outputs, Part
from partwise.core.results import Explanation, Prediction
from partwise.core.wording import argument
from partwise.decision.single_label import SingleLabel
from partwise.inference.engine import InputImage
from partwise.inference.onnx_engine import OnnxEngine
from partwise.inference.postprocessor import Postprocessor


@dataclass(frozen=True)
class FirstOutputs(Outputs):
    confidence: np.ndarray | None = None
    rejected: np.ndarray | None = None


class FirstEngine(OnnxEngine):
    def explain(self, images: Sequence[InputImage], against: int | None) -> Outputs:
        if against is not None:
            raise too_old(f"take {argument('against')}")
        return FirstOutputs.join(list(map(_completed, self._run_stacks(images, against))))


class FirstDecision(SingleLabel):
    """The file holds its confidence and verdict, but not the rule that gave them."""

    def prediction(self, outputs: Outputs, path: str | None, model_id: str) -> Prediction:
        confidence, rejected = (vars(outputs)[name].item() for name in ("confidence", "rejected"))
        prediction = super().prediction(outputs, path, model_id)
        return replace(prediction, confidence=confidence, rejected=rejected, probabilities=None)

    def explanation(
        self, predicted: Prediction, outputs: Outputs, parts: Sequence[Part], against: int | None
    ) -> Explanation:
        why = super().explanation(predicted, outputs, parts, against)
        why = replace(why, evidence=tuple(replace(item, value=None) for item in why.evidence))
        return replace(why, sentence=self.sentence(why))


def first_postprocessor(metadata: Mapping[str, str]) -> Postprocessor:
    keys = ("classes", "component_ids", "components")
    classes, ids, names = (json.loads(metadata[key]) for key in keys)
    decision, parts = FirstDecision(classes=tuple(classes)), tuple(map(Part, ids, names))
    return Postprocessor(model_id=metadata["model_id"], parts=parts, decision=decision)


def too_old(purpose: str) -> InputError:
    return InputError(
        f"This file was exported by an earlier release, so it can't {purpose}. Export the model "
        "again.",
        kind="older_format",
    )


def _completed(arrays: Mapping[str, np.ndarray]) -> FirstOutputs:
    contributions = arrays["contributions"]
    if "boxes" in arrays:
        absent = np.where(contributions == 0, Kind.UNUSED, Kind.ABSENT)
        kinds = np.where(arrays["boxes"].any(axis=2), Kind.PRESENT, absent)
    else:
        kinds = np.full(contributions.shape, Kind.CONCEPT)
    unknown = np.full(contributions.shape, np.nan)
    missing = {"kinds": kinds, "values": unknown, "familiarity": unknown[:, 0]}
    return FirstOutputs.of({**arrays, **missing})
