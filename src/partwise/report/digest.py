"""An explanation shortened for reading: about ten items, and one row for the rest."""

from dataclasses import dataclass

from partwise.errors import InputError
from partwise.results import Box, Evidence, Explanation
from partwise.views import Illustrations

ITEMS_SHOWN = 10
SMALLEST_SHARE_SHOWN = 0.01

# From Okabe and Ito's palette, which stays distinct under colour blindness.
FOR_LABEL = "#0072b2"
FOR_RIVAL = "#c65300"


@dataclass(frozen=True)
class Mark:
    """A box on the image. Items with the same box share one, so that no number is hidden."""

    box: Box
    items: list[tuple[int, Evidence]]

    @property
    def supports_label(self) -> bool:
        return self.items[0][1].contribution >= 0


@dataclass(frozen=True)
class Digest:
    explanation: Explanation
    illustrations: Illustrations
    shown: list[tuple[int, Evidence]]  # numbered from 1
    folded: list[Evidence]

    @classmethod
    def of(cls, explanation: Explanation) -> "Digest":
        if explanation._illustrations is None:
            raise InputError("This explanation was made without pictures.", kind="no_pictures")
        evidence = explanation.evidence
        floor = SMALLEST_SHARE_SHOWN * abs(evidence[0].contribution) if evidence else 0
        count = sum(abs(item.contribution) >= floor for item in evidence[:ITEMS_SHOWN])
        numbered = list(enumerate(evidence[:count], 1))
        return cls(explanation, explanation._illustrations, numbered, list(evidence[count:]))

    @property
    def others(self) -> float:
        return sum(item.contribution for item in self.folded)

    @property
    def largest(self) -> float:
        """The length of a full bar."""
        sizes = [abs(item.contribution) for _, item in self.shown]
        return max([*sizes, abs(self.others), 1e-9])

    @property
    def marks(self) -> list[Mark]:
        """Weakest first, so that the strongest is drawn on top."""
        marks: dict[Box, Mark] = {}
        for number, item in self.shown:
            if item.box is not None:
                marks.setdefault(item.box, Mark(item.box, [])).items.append((number, item))
        return list(marks.values())[::-1]
