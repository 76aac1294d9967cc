"""Counts, lists, figures and arguments as messages and pages word them."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple


def counted(number: int, noun: str) -> str:
    """'1 image', '2,000 images', '3 classes'."""
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending}"


class Nouns(NamedTuple):
    """What to call an image that a threshold should flag, and one that it should pass."""

    positive: str
    negative: str

    @classmethod
    def of(cls, alarm_class: str | None) -> "Nouns":
        """A model that flags one named class may read tissue, so it gets no factory's words."""
        if alarm_class is None:
            return cls("defect", "good part")
        return cls(f"“{alarm_class}” image", "negative case")

    @property
    def title(self) -> str:
        """'Defects', to begin a heading."""
        return f"{self.positive[0].upper()}{self.positive[1:]}s"


def some(items: Collection[str], most: int = 3) -> str:
    """'a, b, c and 4 more'."""
    shown = ", ".join(islice(items, most))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def quoted(names: Collection[str], most: int = 5) -> str:
    return some([f"'{name}'" for name in names], most)


def percent(share: float | None) -> str:
    """100.0% and 0.0% mean all and none, so a few mistakes are never rounded away."""
    if share is None:
        return "–"
    text = f"{share:.1%}"
    is_all_or_none = round(share, 9) in (0, 1)
    return text if is_all_or_none else {"100.0%": ">99.9%", "0.0%": "<0.1%"}.get(text, text)


def confidence_text(confidence: float) -> str:
    """Never a rounded 100%, which would claim certainty."""
    return "over 99.9%" if confidence > 0.999 else percent(confidence)


def signed(value: float, digits: int = 3) -> str:
    return f"{value:+z.{digits}f}".replace("-", "−")


def rejection_text(reason: str | None) -> str:
    """Never "rejected", which in a factory means scrapped."""
    causes = {"unfamiliar": ": unlike the training images", "ambiguous": ": too close to call"}
    return "Handed to a person" + causes.get(reason or "", "")


def recall_text(positive: str | None, min_recall: float | None) -> str:
    return f"at least {percent(min_recall)} of “{positive}” is found or handed to a person"


def threshold_text(false_alarms: float | None, miss_cost: float | None, share: float | None) -> str:
    """`share` is that of defects in use."""
    if miss_cost is None:
        return f"set for {percent(false_alarms)} false alarms"
    defective = "" if share is None else f" and {percent(share)} of images should be flagged"
    return f"set for the least cost, where a miss costs {miss_cost:g} false alarms{defective}"


def setting_text(value: object) -> str:
    """A setting as `--set` takes it."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


Spelling = Callable[[str, object], str]
_FLAGS = {"classes": "class", "from_model": "from", "settings": "set", "value_range": "range"}


def as_keyword(name: str, value: object) -> str:
    return f"`{name}`" if value is None else f"`{name}={value!r}`"


def as_flag(name: str, value: object) -> str:
    flag = "--" + _FLAGS.get(name, name).replace("_", "-")
    return flag if value is None or value is True else f"{flag} {value}"


_spellings: list[Spelling] = [as_keyword]


def argument(name: str, value: object = None) -> str:
    """`argument("force", True)` is `force=True` in Python, and its flag on the command line."""
    return _spellings[-1](name, value)


@contextmanager
def spelled(spelling: Spelling) -> Iterator[None]:
    """For all threads, since workers raise errors too."""
    _spellings.append(spelling)
    try:
        yield
    finally:
        _spellings.pop()
