"""What the user asks of the decision rule."""

from typing import NamedTuple

from partwise.core.method import Method
from partwise.data.dataset import Dataset
from partwise.decision.abstention import checked_policy
from partwise.decision.anomaly import Alarm
from partwise.decision.base import Policy
from partwise.decision.targets import checked_alarm


class Rule(NamedTuple):
    """As `train` takes them."""

    reject_rate: float | None
    max_error: float | None
    positive: str | None
    min_recall: float | None
    false_alarms: float | None
    miss_cost: float | None

    def checked(self, method: Method, dataset: Dataset) -> tuple[Policy, Alarm | None]:
        classes, positive = dataset.classes, self.positive
        costs, rates = (self.false_alarms, self.miss_cost), (self.reject_rate, self.max_error)
        alarm = checked_alarm(method, classes, dataset.normal, positive, *costs)
        return checked_policy(classes, *rates, positive, self.min_recall, alarm), alarm
