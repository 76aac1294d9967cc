"""metrics.json: how a model scored at the end of training."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from partwise.core.results import Metrics, Suspect
from partwise.store.config import Config, damaged, dump_json, first_complaint
from partwise.store.migrations import migrated_scorecard

MOST_CLASSES_IN_FULL = 100


@dataclass(frozen=True)
class Scorecard:
    """How the model and its black-box baseline did on the same unseen images."""

    scored_on: str
    metrics: Metrics | None
    baseline: str | None
    baseline_accuracy: float | None
    suspects: tuple[Suspect, ...] = ()
    baseline_mean_average_precision: float | None = None
    baseline_macro_f1: float | None = None


_SCORECARD = TypeAdapter(Scorecard)


def dump_scorecard(scorecard: Scorecard) -> bytes:
    document = _SCORECARD.dump_python(scorecard)
    if metrics := document["metrics"]:
        metrics["confusion"] = _packed_confusion(metrics["confusion"])
    return dump_json(document)


def parse_scorecard(content: bytes, config: Config) -> Scorecard:
    document = config.upgraded(json.loads(content), migrated_scorecard)
    if metrics := document["metrics"]:
        metrics["confusion"] = _unpacked_confusion(metrics["confusion"])
    try:
        return _SCORECARD.validate_python(document)
    except ValidationError as error:
        raise damaged(f"metrics.json is invalid ({first_complaint(error)})") from error


def _packed_confusion(rows: Sequence[Sequence[int]]) -> Sequence[Any]:
    """With many classes, each row maps the classes that were given to their counts."""
    if len(rows) <= MOST_CLASSES_IN_FULL:
        return rows
    return [{str(given): row[given] for given in np.flatnonzero(row).tolist()} for row in rows]


def _unpacked_confusion(rows: Sequence[Any]) -> Sequence[Sequence[int]]:
    def whole(counts: Mapping[str, int]) -> list[int]:
        row = [0] * len(rows)
        for given, count in counts.items():
            row[int(given)] = count
        return row

    return [whole(row) if isinstance(row, Mapping) else row for row in rows]
