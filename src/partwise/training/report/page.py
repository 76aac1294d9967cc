"""The report's page, and the orderings that keep it short with many classes."""

import base64
import io
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL import Image

from partwise.core.figures import ComponentPreview, Reason
from partwise.core.results import Info, Metrics
from partwise.data.names import TEST
from partwise.decision.palette import Palette
from partwise.report.operating_points import threshold_summary
from partwise.report.pages import render
from partwise.report.short_explanation import ShortExplanation
from partwise.store.bundle import ModelBundle
from partwise.store.config import dump_json
from partwise.store.description import describe
from partwise.training.report.data import ReportData

CONFUSIONS_LISTED = 10
ITEMS_OF_A_MISTAKE = 4
# A class counts as using a component that has this share of its main component's weight.
USED_ABOVE = 0.1


def with_report(bundle: ModelBundle, data: ReportData) -> ModelBundle:
    """Draw the report, under the names that the parts have now."""
    config, scorecard, previews = bundle.config, bundle.scorecard, bundle.previews
    info, mistakes = describe(config, scorecard, None), []
    palette = Palette.of(config.decision)
    for truth, explanation, image, size in data.mistakes or ():
        picture = Image.open(io.BytesIO(base64.b64decode(image)), formats=("JPEG", "PNG"))
        named = config.renamed(explanation)
        short = ShortExplanation(named, picture, size, previews, palette, most=ITEMS_OF_A_MISTAKE)
        mistakes.append((truth, short))
    page = render(
        "training/report/report.html",
        report=Report(info, scorecard.metrics, previews, data),
        data=data,
        info=info,
        threshold=threshold_summary(info),
        method=bundle.method.title,
        recipe=bundle.recipe.describe(),
        hardware=config.provenance.hardware,
        metrics=scorecard.metrics,
        suspects=scorecard.suspects,
        calibrated_on=config.decision.fitted_on,
        is_out_of_fold=config.decision.fitted_on == "out-of-fold" and info.scored_on != TEST,
        has_groups=config.data.has_groups,
        flagged=config.decision.flagged_classes,
        mistakes=mistakes,
        palette=palette,
        by_id=previews,
        previews=previews.values(),
    )
    return replace(bundle, report=page.encode(), report_data=dump_json(data.to_dict()))


class Use(NamedTuple):
    label: int
    name: str
    needs_present: bool


@dataclass(frozen=True)
class Report:
    info: Info
    metrics: Metrics | None
    previews: Mapping[int, ComponentPreview]
    data: ReportData

    @property
    def commonest_confusions(self) -> list[tuple[str, str, int]]:
        """Each is a true class, the class that it was taken for, and the number of images."""
        if self.metrics is None:
            return []
        counts, classes = np.array(self.metrics.confusion), self.metrics.classes
        np.fill_diagonal(counts, 0)
        order = np.argsort(-counts, axis=None, kind="stable")[:CONFUSIONS_LISTED]
        pairs = zip(*np.unravel_index(order, counts.shape), strict=True)
        return [(classes[i], classes[j], int(counts[i, j])) for i, j in pairs if counts[i, j]]

    def classes_along(self, index: int) -> list[tuple[str, float]]:
        """The classes with their typical value of one part, lowest first."""
        values = (row[index] for row in self.data.typical)  # `unusual`, the last class, has none.
        pairs = zip(self.info.classes, values, strict=False)
        return sorted(pairs, key=lambda pair: pair[1])

    def main_reasons(self, label: int) -> list[Reason]:
        reasons = self.data.reasons[label]
        return [reason for reason in reasons if reason.share >= USED_ABOVE * reasons[0].share]

    @cached_property
    def uses(self) -> dict[int, list[Use]]:
        """The classes that reason over each component, those that need it present first."""
        uses: dict[int, list[Use]] = defaultdict(list)
        for label, name in enumerate(self.info.classes[: len(self.data.reasons)]):
            for reason in self.main_reasons(label):
                uses[reason.id].append(Use(label, name, reason.present > reason.absent))
        return {
            part: sorted(uses[part], key=lambda use: not use.needs_present)
            for part in self.previews
        }

    @property
    def shared(self) -> list[int]:
        """The components that several classes need present."""
        return [part for part, uses in self.uses.items() if sum(u.needs_present for u in uses) > 1]
