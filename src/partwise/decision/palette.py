"""Which classes are good and which are bad, and a colour for each that says so."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import Self

from partwise.core import colours
from partwise.data.names import is_normal_name, words_in
from partwise.decision.base import Decision

GOOD = (colours.GREEN, colours.OLIVE)
BAD = (
    *(colours.ORANGE, colours.MAGENTA, colours.CRIMSON, colours.VIOLET),
    *(colours.BROWN, colours.NAVY, colours.GOLD, colours.BLUE),
)
# Any of these may be the good class or a defect, so they neither reassure nor alarm.
NEUTRAL = (
    *(colours.BLUE, colours.GOLD, colours.MAGENTA, colours.VIOLET),
    *(colours.BROWN, colours.NAVY, colours.TEAL, colours.GREY),
)
_GOOD_WORDS, _NEGATIONS = {"good", "ok", "normal", "healthy"}, {"no", "non", "not"}


@dataclass(frozen=True)
class Palette:
    """`flagged` are the classes that must not be missed, as far as the user has said."""

    classes: Collection[str]
    flagged: Collection[str] = ()

    @classmethod
    def of(cls, decision: Decision) -> Self:
        return cls(decision.classes, decision.flagged_classes)

    @cached_property
    def good(self) -> list[str]:
        """The one class that raises no alarm, or else those that are named as good."""
        named = list(filter(_sounds_good, self.classes))
        unflagged = [name for name in self.classes if name not in self.flagged]
        # A user may ask for the recall of good parts, which doesn't make defects good.
        return unflagged if len(unflagged) == 1 and set(self.flagged) - set(named) else named

    @cached_property
    def bad(self) -> list[str]:
        others = [name for name in self.classes if name not in self.good]
        return others if self.good else [name for name in others if name in self.flagged]

    def colour(self, name: str) -> str:
        """Colours repeat among many classes. What is no class, such as 'no rust', is grey."""
        return self._colours.get(name, colours.GREY)

    @cached_property
    def _colours(self) -> dict[str, str]:
        judged = {*self.good, *self.bad}
        neutral = [name for name in self.classes if name not in judged]
        roles = ((self.good, GOOD), (self.bad, BAD), (neutral, NEUTRAL))
        return dict(pair for names, shades in roles for pair in zip(names, cycle(shades)))


def _sounds_good(name: str) -> bool:
    """As 'pass', 'ok_front' and 'healthy leaf' do, and 'not ok' doesn't."""
    words = set(words_in(name))
    return is_normal_name(name) or (bool(words & _GOOD_WORDS) and not words & _NEGATIONS)
