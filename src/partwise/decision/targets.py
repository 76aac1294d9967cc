"""What the user asks of a model's answers. A model keeps its targets through every retraining."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from partwise.core.errors import bad_setting
from partwise.core.wording import Nouns, argument
from partwise.data.names import class_named, find_class

DEFAULT_FALSE_ALARMS, MOST_FALSE_ALARMS = 0.05, 0.9


@dataclass(frozen=True)
class Targets:
    """The options of `train` and `edit` that have these names. Classes go by name.

    There are three separate targets: how much to hand over (`reject_rate` or `max_error`), the
    recall of the `positive` class, and where the threshold lies (`false_alarms` or `miss_cost`).
    `defect_share` is a fact about the line, which only `miss_cost` needs.
    `resolved` fills in the last two fields, which say what the threshold separates: the `normal`
    class from all others, or else the `alarm_class` from all others.
    """

    reject_rate: float | None = None
    max_error: float | None = None
    positive: str | None = None
    min_recall: float | None = None
    false_alarms: float | None = None
    miss_cost: float | None = None
    defect_share: float | None = field(default=None, kw_only=True)
    normal: str | None = None
    alarm_class: str | None = None

    @property
    def sets_rate(self) -> bool:
        return (self.reject_rate, self.max_error) != (None, None)

    @property
    def sets_threshold(self) -> bool:
        return (self.false_alarms, self.miss_cost) != (None, None)

    @property
    def negative(self) -> str:
        """What messages call an image that the threshold should pass."""
        return Nouns.of(self.alarm_class).negative

    @property
    def names_class_alone(self) -> bool:
        """Whether `positive` comes without a target, and so moves the kept ones to its class."""
        return self.positive is not None and self.min_recall is None and not self.sets_threshold

    def resolved(
        self, classes: Sequence[str], normal: str | None, earlier: "Targets | None" = None
    ) -> "Targets":
        """Checked against the classes, with each target of `earlier` that this doesn't replace.

        `positive` names the class of the targets that come with it or, alone, of those kept.
        """
        self._require_valid()
        kept = (earlier or Targets())._within(classes)
        named = None if self.positive is None else class_named(str(self.positive), classes)
        is_alone = self.names_class_alone
        recall_class = (named if is_alone or self.min_recall else None) or kept.positive
        alarm_class = (named if is_alone or self.sets_threshold else None) or kept.alarm_class
        rate, threshold = (self if sets else kept for sets in (self.sets_rate, self.sets_threshold))
        min_recall = kept.min_recall if self.min_recall is None else self.min_recall or None
        needs_alarm_class = threshold.sets_threshold and normal is None
        found = Targets(
            rate.reject_rate,
            rate.max_error,
            (recall_class or alarm_class) if min_recall else None,
            min_recall,
            threshold.false_alarms,
            threshold.miss_cost,
            normal,
            (alarm_class or recall_class) if needs_alarm_class else None,
            defect_share=self.defect_share or kept.defect_share,
        )
        if self.defect_share is not None and found.miss_cost is None:
            raise bad_setting(
                f"{argument('defect_share')} only helps to weigh the cost of a miss. Give "
                f"{argument('miss_cost')} too."
            )
        if needs_alarm_class and found.alarm_class is None:
            option = argument("false_alarms" if found.miss_cost is None else "miss_cost")
            raise bad_setting(
                f"{option} needs to know what a defect is. Train with {argument('normal')}, or "
                f"name the class that must not be missed with {argument('positive')}."
            )
        is_unused = named not in (None, found.positive, found.alarm_class) and self.min_recall != 0
        if is_unused or (min_recall and found.positive is None):
            raise bad_setting(
                f"{argument('positive')} and {argument('min_recall')} go together. Give both, or "
                f"give the class a {argument('miss_cost')}."
            )
        if normal is not None and not found.sets_threshold:
            return replace(found, false_alarms=DEFAULT_FALSE_ALARMS)
        return found

    def _within(self, classes: Sequence[str]) -> "Targets":
        """Without the targets about classes that are gone."""
        positive, alarm_class = (
            name and find_class(name, classes) for name in (self.positive, self.alarm_class)
        )
        kept = replace(self, positive=positive, alarm_class=alarm_class)
        if positive is None:
            kept = replace(kept, min_recall=None)
        if alarm_class is None and self.normal is None:
            kept = replace(kept, false_alarms=None, miss_cost=None)
        return kept

    def _require_valid(self) -> None:
        for first, second in (("reject_rate", "max_error"), ("false_alarms", "miss_cost")):
            if None not in (vars(self)[first], vars(self)[second]):
                both = f"{argument(first)} and {argument(second)}"
                raise bad_setting(f"{both} are two ways to set the same thing. Give only one.")
        for name in ("reject_rate", "max_error", "min_recall", "false_alarms", "defect_share"):
            share = vars(self)[name]
            is_off = share == 0 and name in ("reject_rate", "min_recall")
            if not (share is None or is_off or 0 < share < 1):
                raise bad_setting(
                    f"{argument(name)} is a share between 0 and 1, such as 0.05, not {share}."
                )
        if (self.false_alarms or 0) > MOST_FALSE_ALARMS:
            raise bad_setting(
                f"{argument('false_alarms', self.false_alarms)} would flag nearly every good "
                "part. Give the share of good parts to flag, such as 0.05, and not the share to "
                "pass."
            )
        if self.miss_cost is not None and not 0 < self.miss_cost < math.inf:
            raise bad_setting(
                f"{argument('miss_cost')} is how many false alarms one miss is worth, such as 20, "
                f"not {self.miss_cost}."
            )
