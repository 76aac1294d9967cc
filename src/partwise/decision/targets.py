"""From what the user asks of the threshold to an alarm."""

import math
from collections.abc import Sequence

from partwise.core.arguments import argument
from partwise.core.errors import bad_setting
from partwise.core.method import Editable, Method
from partwise.data.names import class_named
from partwise.decision.anomaly import DEFAULT_FALSE_ALARMS, Alarm


def checked_alarm(
    method: Method,
    classes: Sequence[str],
    normal: str | None,
    positive: str | None,
    false_alarms: float | None,
    miss_cost: float | None,
) -> Alarm | None:
    """None for a model that only picks its best class."""
    if false_alarms is not None and miss_cost is not None:
        raise bad_setting(
            f"{argument('false_alarms')} and {argument('miss_cost')} each set the threshold. Give "
            "only one."
        )
    if false_alarms is not None and not 0 < false_alarms < 1:
        raise bad_setting(
            f"{argument('false_alarms')} is a share between 0 and 1, such as 0.05, not "
            f"{false_alarms}."
        )
    if miss_cost is not None and not 0 < miss_cost < math.inf:
        raise bad_setting(
            f"{argument('miss_cost')} is how many false alarms one miss is worth, such as 20, not "
            f"{miss_cost}."
        )
    if normal is None and false_alarms is None and miss_cost is None:
        return None
    if not isinstance(method, Editable):
        raise bad_setting(
            f"{method.title} has no threshold to move and no normal class. Use the default "
            f"{argument('method')}."
        )
    if normal is not None:
        if miss_cost is None:
            false_alarms = false_alarms or DEFAULT_FALSE_ALARMS
        return Alarm(classes.index(normal), None, false_alarms, miss_cost)
    if positive is None:
        option = argument("false_alarms" if miss_cost is None else "miss_cost")
        raise bad_setting(
            f"{option} needs to know what a defect is. Train with {argument('normal')}, or name "
            f"the class that must not be missed with {argument('positive')}."
        )
    return Alarm(None, classes.index(class_named(str(positive), classes)), false_alarms, miss_cost)
