"""A trained iCaps, as the rest of partwise sees it."""

import copy
import math
from collections.abc import Sequence
from functools import partial

from torch import Tensor

from partwise.core.examples import Examples
from partwise.core.figures import ComponentPreview, Figure
from partwise.core.learner import Learner
from partwise.core.notices import Notice
from partwise.methods.icaps import bias, diagnostics, drawing_checks, pictures
from partwise.methods.icaps.nn.network import ConceptNetwork, ICaps
from partwise.methods.icaps.nn.patterns import PatternClassifier
from partwise.methods.icaps.probes import Columns, probe_network
from partwise.methods.icaps.statistics import CodeStatistics, measure_detail


class TrainedICaps:
    """It explains by concepts, which the rest of partwise shows by real images."""

    def __init__(
        self, network: ConceptNetwork, statistics: CodeStatistics, classes: Sequence[str]
    ) -> None:
        self.network, self.statistics, self.classes = network.eval(), statistics, classes
        classifier = copy.deepcopy(network.classifier).requires_grad_(False)
        self.module = ConceptNetwork(classifier, network.classes, network.concepts).eval()
        self.assess, self.explain = classifier.assess, classifier.explain
        self.locate = classifier.locate
        self.check_bias = partial(bias.check_bias, network)

    def previews(self) -> list[ComponentPreview]:
        """Numbers only: what a concept means is for the user to say."""
        classifier, typical = self.network.classifier, self.statistics.class_means
        typical = classifier.typical if isinstance(classifier, PatternClassifier) else typical
        columns = zip(self.statistics.ranges.tolist(), typical.T.tolist(), strict=True)
        return [
            ComponentPreview(part, f"concept {part}", span=tuple(span), typical=tuple(of_classes))
            for part, (span, of_classes) in enumerate(columns)
        ]

    def figures(self, inputs: Tensor, pixels: Tensor, label: int, rival: int) -> list[Figure]:
        return []

    def diagnose(
        self,
        training: Examples,
        unseen: Examples,
        learner: Learner | None,
        *,
        show_images: bool,
        columns: Columns,
    ) -> tuple[list[Figure], list[Notice]]:
        probed = probe_network(self.network, training, unseen)
        return diagnostics.diagnose(*probed, self.classes, columns)


class DrawingICaps(TrainedICaps):
    """One that has a generator. With `insists`, its drawings are shown even if they are blurs."""

    network: ICaps

    def __init__(
        self, network: ICaps, statistics: CodeStatistics, classes: Sequence[str], *, insists: bool
    ) -> None:
        super().__init__(network, statistics, classes)
        self.encode, self.draw = network.encode, network.draw
        self.sample, self.nearest_class = statistics.sample, statistics.nearest_class
        self.shows_drawings = insists or not drawing_checks.is_blurred(float(statistics.detail))

    def figures(self, inputs: Tensor, pixels: Tensor, label: int, rival: int) -> list[Figure]:
        if not self.shows_drawings:
            return []
        concepts = self.module.classifier.concepts_of(inputs[None])[0]
        target, name = self.statistics.class_means[rival], self.classes[rival]
        return [pictures.counterfactual(self.network, pixels, concepts, target, name)]

    def diagnose(
        self,
        training: Examples,
        unseen: Examples,
        learner: Learner | None,
        *,
        show_images: bool,
        columns: Columns,
    ) -> tuple[list[Figure], list[Notice]]:
        checked, codes, probes = probe_network(self.network, training, unseen)
        figures, notices = diagnostics.diagnose(checked, codes, probes, self.classes, columns)
        if self.shows_drawings:
            shown = checked if show_images else None
            figures[:0] = pictures.for_report(self.network, self.statistics, self.classes, shown)
        if math.isnan(detail := float(self.statistics.detail)):
            detail = measure_detail(self.network, training)
        of_drawing = drawing_checks.check(
            self.statistics.class_means, codes, self.classes, detail, are_shown=self.shows_drawings
        )
        return figures, [*notices, *of_drawing]
