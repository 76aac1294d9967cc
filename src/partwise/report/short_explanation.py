"""An explanation shortened for reading: about ten items, and one row for the rest."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from PIL.Image import Image

from partwise.core.figures import ComponentPreview, Figure
from partwise.core.results import Box, Defect, Evidence, Explanation, Prediction
from partwise.core.wording import counted, some
from partwise.decision.palette import Palette
from partwise.decision.sentences import (
    ITEMS_SHOWN,
    SMALLEST_SHARE_SHOWN,
    by_part,
    cited,
    headline,
    looks_of,
    main_items,
)
from partwise.report.crops import window
from partwise.report.marks import Layout, lay_out, number_of

LEAST_FOR_A_LABEL = 0.1  # Below it are other labels' components, whose boxes would only distract.
DEFECTS_LISTED = 6  # All are outlined.
PART_STATES = {"present": "alike", "absent": "unlike", "hidden": "out of sight"}


@dataclass(frozen=True)
class ShortExplanation:
    explanation: Explanation
    image: Image
    size: tuple[int, int]  # of the user's upright image, to which boxes refer
    previews: Mapping[int, ComponentPreview]
    palette: Palette
    figures: Callable[[], Sequence[Figure]] = tuple
    most: int = ITEMS_SHOWN
    least: float = SMALLEST_SHARE_SHOWN
    has_sentence: bool = True  # whose reasons must then have rows
    origin: tuple[int, int] = (0, 0)  # of a tile, within its whole image
    details: Mapping[Box, tuple[Box, Image]] = field(default_factory=dict)  # see details.py

    @property
    def headline(self) -> tuple[str, str]:
        return headline(self.explanation)

    @property
    def is_against_runner_up(self) -> bool:
        """Whether, of several other classes, the label is compared with the next best."""
        why = self.explanation
        others = [score for name, score in why.scores.items() if name != why.label]
        return len(others) > 1 and why.scores[why.against] == max(others)

    @property
    def each_label(self) -> list["ShortExplanation"]:
        """The explanations to draw: one per label for a multi-label model, and otherwise this."""
        whys = self.explanation.per_label.values()
        return [
            replace(self, explanation=why, figures=tuple, least=LEAST_FOR_A_LABEL) for why in whys
        ] or [self]

    @cached_property
    def items(self) -> list[Evidence]:
        return by_part(self.explanation)

    @cached_property
    def shown(self) -> list[Evidence]:
        """The largest contributions, components with a box first.

        The largest with a box is always kept, as are the unusual region and the threshold.
        """
        items = main_items(self.items, self.least)
        kept, boxed = items[: self.most], [item for item in items if item.box]
        if boxed and boxed[0] not in kept and self.most > 1:
            kept[-1] = boxed[0]
        needed = cited(items) if self.has_sentence else []
        kept += [item for item in items if (item.id < 0 or item in needed) and item not in kept]
        if any(item.kind == "concept" for item in kept):  # A low one is as good a reason.
            return kept
        return sorted(kept, key=lambda item: (item.box is None, item.kind == "threshold"))

    @property
    def folded(self) -> Sequence[Evidence]:
        return [item for item in self.items if item not in self.shown]

    @property
    def others(self) -> float:
        return sum(item.contribution for item in self.folded)

    @property
    def largest(self) -> float:
        """The length of a full bar."""
        sizes = [abs(item.contribution) for item in self.shown]
        return max([*sizes, abs(self.others), 1e-9])

    @cached_property
    def layout(self) -> Layout:
        return lay_out(self.size, self.shown, self.explanation.defects or ())

    @property
    def listed_defects(self) -> Sequence[Defect]:
        return (self.explanation.defects or ())[:DEFECTS_LISTED]

    def place(self, defect: Defect) -> str:
        """The x and y of its middle, as the sentence gives them."""
        return ", ".join(str(a + b) for a, b in zip(self.origin, defect.centre, strict=True))

    @property
    def remarks(self) -> list[str]:
        """Why some of the items have no box, and who named them, for a key."""
        absent = any(item.kind == "absent" and not item.part for item in self.shown)
        label = self.explanation.label
        hidden = any(item.kind == "hidden" for item in self.shown)
        whole = [f"#{item.id}" for item in self.shown if item.whole_image and item.kind != "absent"]
        depend = "depend" if whole[1:] else "depends"
        return [
            *["An absent component has no box."] * absent,
            *[f"“Alike” means like the same part of {label}."] * any(x.part for x in self.shown),
            *["A part that is out of sight counts for no class."] * hidden,
            *[f"No box for {some(whole, 4)}, which {depend} on the whole image."] * bool(whole),
            *["Some names were suggested by a model, and may be wrong."]
            * any(x.named_by == "model" for x in self.shown),
        ]

    def colour(self, contribution: float) -> str:
        """The colour of the class for which a contribution speaks."""
        why = self.each_label[0].explanation
        return self.palette.colour(why.label if contribution >= 0 else why.against)

    def preview(self, item: Evidence) -> ComponentPreview:
        """The preview of the item's part, or a blank one for an item such as the threshold."""
        blank = ComponentPreview(item.id, item.name, whole_image=item.whole_image)
        return self.previews.get(item.id, blank)

    def looks(self, item: Evidence) -> list[Evidence]:
        """For a shared part, the label's look of it and then the rival's."""
        return looks_of(self.explanation, item.part)

    @property
    def pictured(self) -> dict[int, ComponentPreview]:
        """The preview of each component that the rows show, by id."""
        components = (look for item in self.shown for look in self.looks(item) or [item])
        return {component.id: self.preview(component) for component in components}

    def close_up(self, item: Evidence) -> Box | None:
        """The item's box with its surroundings, unless there is none or it is the whole image."""
        return None if item.box in (None, (0, 0, *self.size)) else self.surroundings(item.box)

    def picture_around(self, box: Box) -> Image:
        """That of its `surroundings`."""
        if box in self.details:
            return self.details[box][1]
        cut = np.multiply(
            self.surroundings(box), np.divide(self.image.size, self.size).tolist() * 2
        )
        return self.image.crop((*np.floor(cut[:2]).tolist(), *np.ceil(cut[2:]).tolist()))

    def surroundings(self, box: Box) -> Box:
        return self.details[box][0] if box in self.details else window(box, self.size)


def state_text(item: Evidence) -> str:
    """'present 0.93', and nothing for a threshold."""
    value = "" if item.value is None else f" {item.value:z.2f}".replace("-", "−")
    return "" if item.kind == "threshold" else state_of(item) + value * (item.kind != "hidden")


def decision_text(prediction: Prediction) -> str:
    """'Fails, with 2 defects' or, with no normal class, 'Flagged as tumour, with 2 findings'."""
    verdicts = {"pass": "Passes", "fail": "Fails", "review": "To be reviewed"}
    if prediction.unusualness is None:
        verdicts |= {"pass": "Not flagged", "fail": f"Flagged as {prediction.label}"}
    verdict, count = verdicts[prediction.decision or ""], len(prediction.defects or ())
    return f"{verdict}, with {counted(count, defect_noun(prediction))}" if count else verdict


def defect_noun(prediction: Prediction) -> str:
    """What an outlined place is called. Only a model with a normal class surely inspects parts."""
    return "finding" if prediction.unusualness is None else "defect"


def area_text(defect: Defect) -> str:
    """In mm² if the model knows a pixel's size, to three digits or else to a whole number."""
    area, unit = (defect.area, "px") if defect.area_mm2 is None else (defect.area_mm2, "mm²")
    return f"{area:,.0f} {unit}" if area >= (1 if unit == "px" else 100) else f"{area:.3g} {unit}"


def name_text(item: Evidence) -> str:
    """What stands beside an item's badge, which may hold a shared part's name already."""
    name = "" if item.name == number_of(item) else item.name
    return f"{name} (suggested)".strip() if item.named_by == "model" else name


def state_of(item: Evidence) -> str:
    """A shared part is always there, so its state says whether it is like the label's."""
    return PART_STATES[item.kind] if item.part else item.state
