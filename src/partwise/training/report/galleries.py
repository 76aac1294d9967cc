"""The report's pictures of whole images: mistakes, what was handed over, and good parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL.Image import Image

from partwise.core.errors import ImageError
from partwise.core.examples import Examples
from partwise.core.outputs import Outputs
from partwise.data.dataset import Dataset
from partwise.decision.palette import Palette
from partwise.report.pages import render
from partwise.store.bundle import ModelBundle
from partwise.training.report.cases import Case, Cases

MOST_PICTURED, MOST_LISTED = 8, 500  # in each gallery
PARTS_PICTURED = 4
SIDE = 640


class Photo(NamedTuple):
    case: Case
    path: str
    reject_reason: str
    picture: Image | None
    outlines: Sequence[Sequence[Sequence[float]]] = ()  # in the picture's pixels


class Gallery(NamedTuple):
    photos: list[Photo]
    images: int  # of which those are the first


@dataclass(frozen=True)
class Galleries:
    """Draws the cases of these scored images, as HTML."""

    bundle: ModelBundle
    dataset: Dataset
    examples: Examples
    outputs: Outputs

    @cached_property
    def cases(self) -> Cases:
        decision, labels = self.bundle.decision, self.examples.labels.numpy()
        handed_over = decision.handed_over(self.outputs)
        _, kinds = self.dataset.groups_and_kinds(self.examples.rows)
        return Cases.of(decision, self.outputs.scores, labels, handed_over, kinds)

    def mistakes(self) -> str:
        return self._draw("mistakes", missed=self.cases.missed, wrong=self.cases.wrong)

    def handed_over(self) -> str:
        cases = self.cases
        return self._draw("handed_over", bad=cases.bad_handed_over, others=cases.others_handed_over)

    def found(self) -> str:
        return self._draw("found", found=self.cases.found[:PARTS_PICTURED])

    def good(self) -> str:
        rarest, others = self.cases.good[::-1][:PARTS_PICTURED], self.cases.good[:-PARTS_PICTURED]
        middle = max((len(others) - PARTS_PICTURED) // 2, 0)
        return self._draw("good", typical=others[middle:][:PARTS_PICTURED], rarest=rarest)

    @cached_property
    def _reasons(self) -> list[str]:
        return list(map(str, self.bundle.decision.reject_reasons(self.outputs)))

    def _draw(self, name: str, **lists: list[Case]) -> str:
        if not any(lists.values()):
            return ""
        decision = self.bundle.decision
        return render(
            f"training/report/photos/{name}.html",
            palette=Palette.of(decision),
            multi_label=decision.multi_label,
            has_normal=decision.normal is not None,
            **{key: self._gallery(cases) for key, cases in lists.items()},
        )

    def _gallery(self, cases: list[Case]) -> Gallery:
        photos = [
            self._photo(case, is_pictured=place < MOST_PICTURED)
            for place, case in enumerate(cases[:MOST_LISTED])
        ]
        return Gallery(photos, len(cases))

    def _photo(self, case: Case, *, is_pictured: bool) -> Photo:
        config, row = self.bundle.config, int(self.examples.rows[case.position])
        listed = Photo(case, self.dataset.images.name(row), self._reasons[case.position], None)
        if not is_pictured:
            return listed
        try:
            picture = self.dataset.images.read(row, self.bundle.engine.reduce_above)
        except ImageError:  # Removed while training ran, which is no reason to lose the model.
            return listed
        shown, outlines = config.preprocessing.display(picture, SIDE), []
        if (
            config.decision.targets.sets_threshold
            and case.answer in config.decision.flagged_classes
        ):
            engine = self.bundle.image_engine
            outputs = engine.explain([engine.prepare(listed.path, picture, None)], None)
            scale = np.divide(shown.size, picture.size)
            defects = config.prediction(listed.path, outputs).defects or ()
            outlines = [np.multiply(defect.outline, scale).tolist() for defect in defects]
        return listed._replace(picture=shown, outlines=outlines)
