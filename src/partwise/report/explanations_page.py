"""One page of explanations, which renders each as it comes, so that memory stays small."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from markupsafe import Markup
from PIL.Image import Image

from partwise.core.figures import ComponentPreview
from partwise.core.results import Failure
from partwise.report.drawing import data_uri
from partwise.report.pages import render
from partwise.report.short_explanation import ShortExplanation

MOST_IN_FULL = 12  # Later ones have a smaller image, and no heat maps.
MOST_EXPLAINED = 500  # Later ones are only in the index.
BRIEF_SIDE = 480
THUMBNAIL_SIDE = 144


class Entry(NamedTuple):
    """An image in the index."""

    path: str | None
    label: str
    rejected: bool
    headline: tuple[str, str]
    colour: str
    thumbnail: str | None


@dataclass
class ExplanationsPage:
    entries: list[Entry] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    articles: list[Markup] = field(default_factory=list)
    previews: dict[int, ComponentPreview] = field(default_factory=dict)
    model_id: str = ""

    def add(self, short: ShortExplanation) -> None:
        why, thumbnail = short.explanation, None
        if len(self.articles) < MOST_EXPLAINED:
            thumbnail = data_uri(_within(short.image, THUMBNAIL_SIDE))
            if brief := len(self.articles) >= MOST_IN_FULL:
                short = replace(short, image=_within(short.image, BRIEF_SIDE))
            self.articles.append(Markup(render("article.html", short=short, brief=brief)))
            for for_label in short.each_label:
                self.previews |= for_label.pictured
        about = (why.path, why.label, bool(why.rejected), short.headline, short.colour(1))
        self.entries.append(Entry(*about, thumbnail))
        self.model_id = why.model_id

    def html(self) -> str:
        context = vars(self) | {"previews": self.previews.values(), "in_full": MOST_IN_FULL}
        return render("explanations.html", **context)


def _within(image: Image, side: int) -> Image:
    shrunk = image.copy()
    shrunk.thumbnail((side, side))
    return shrunk
