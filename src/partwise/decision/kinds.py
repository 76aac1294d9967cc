"""Which kind of decision a model gets, and how any kind is stored."""

from dataclasses import asdict
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from partwise.core.errors import bad_setting
from partwise.core.schemas import type_adapter
from partwise.core.wording import argument
from partwise.decision.anomaly import Anomaly
from partwise.decision.base import Decision
from partwise.decision.multi_label import MultiLabel
from partwise.decision.single_label import SingleLabel
from partwise.decision.targets import Targets

KINDS: dict[str, type[Decision]] = {kind.kind: kind for kind in (SingleLabel, Anomaly, MultiLabel)}


def new_decision(
    classes: tuple[str, ...],
    *,
    multi_label: bool,
    normal: str | None = None,
    asked: Targets | None = None,
    earlier: Targets | None = None,
) -> Decision:
    """An unfitted decision, with the targets that were `asked` for laid over `earlier` ones."""
    asked = asked or Targets()
    if multi_label and asked.sets_threshold:
        option = argument("false_alarms" if asked.miss_cost is None else "miss_cost")
        raise bad_setting(
            f"With several labels, each has its own threshold, so the model can't take {option}. "
            f"To miss less of one label, use {argument('positive')} and {argument('min_recall')}."
        )
    targets = asked.resolved(classes, normal, earlier)
    kind = MultiLabel if multi_label else Anomaly if targets.sets_threshold else SingleLabel
    return kind(classes=classes, targets=targets)


def _parsed(stored: Any) -> Decision:
    if not (isinstance(stored, dict) and (kind := KINDS.get(str(stored.get("kind"))))):
        raise ValueError(f"a decision's kind is one of {', '.join(KINDS)}")
    return type_adapter(kind).validate_python(stored)


StoredDecision = Annotated[
    Decision,
    PlainValidator(_parsed),
    PlainSerializer(lambda decision: {"kind": decision.kind, **asdict(decision)}),
]
