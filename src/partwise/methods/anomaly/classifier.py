"""A trained classifier with an alarm around it, as the rest of partwise sees it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from partwise.backbones.grid import Grid
from partwise.core.classifier import Choice, Classifier, Illustrated, Localising, Poolable, Terms
from partwise.core.examples import Examples, Mapped
from partwise.core.figures import ComponentPreview, Figure
from partwise.core.learner import Learner
from partwise.core.method import Method, Recipe, Task, Weights, reads_residuals
from partwise.core.notices import Notice
from partwise.core.outputs import Kind
from partwise.methods.anomaly.heat import defect_heat
from partwise.methods.anomaly.network import InspectionNetwork, Reading
from partwise.methods.anomaly.pictures import unusual_region_figure
from partwise.methods.tiled import TiledClassifier

ALARM_TENSORS = ("alarm.", "novelty.")
PATCHES = "novelty.patches"

_Explain = Callable[[Tensor, Choice, torch.dtype], Terms]


def restore_classifier(method: Method, recipe: Recipe, task: Task, weights: Weights) -> Classifier:
    """The method's own, inside an Inspector if the weights have an alarm, and perhaps tiled."""
    inner = without_threshold(weights)
    classifier = method.restore(recipe, task, inner) if inner else None
    if classifier is None or len(inner) < len(weights):
        classifier = Inspector(classifier, task, weights, on_residuals=reads_residuals(recipe))
    if not task.is_tiled:
        return classifier
    assert isinstance(classifier, Poolable)
    return TiledClassifier(classifier, rows=task.input_shape[1])


def without_threshold(weights: Weights) -> dict[str, Tensor]:
    return {name: value for name, value in weights.items() if not name.startswith(ALARM_TENSORS)}


class Inspector:
    """The `inner` classifier's parts, plus terms for the unusual region and the threshold."""

    def __init__(
        self, inner: Classifier | None, task: Task, weights: Weights, *, on_residuals: bool
    ) -> None:
        self.inner, self.patches = inner, weights.get(PATCHES)
        components = inner.module if inner else None
        self.module = InspectionNetwork(components, weights, on_residuals=on_residuals).eval()
        self.network = inner.network if inner else self.module
        self.cells = task.input_shape[1:]
        self.grid = Grid.of_backbone(task.image_size, self.cells)

    def previews(self) -> list[ComponentPreview]:
        return self.inner.previews() if self.inner else []

    def assess(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        seen, unusual, _ = self.module.read(inputs)
        agreement, embeddings = (self.inner or _NoComponents()).assess(seen)
        return self.module.scoring(agreement, unusual), embeddings

    def explain(self, inputs: Tensor, choose: Choice, dtype: torch.dtype) -> Terms:
        explain_inner = (self.inner or _NoComponents()).explain
        return self._terms(self.module.read(inputs), explain_inner, choose, dtype)

    def explain_after(
        self, before: Tensor, inputs: Tensor, choose: Choice, dtype: torch.dtype
    ) -> Terms:
        reading, before = self.module.read(inputs), before[:, :-1]  # The threshold is nowhere.
        if reading.novelty is not None:
            before, unusual = before[:, :-1], before[:, -1].float()
            reading = reading._replace(unusual=reading.unusual.maximum(unusual))
        explain_inner: _Explain = _NoComponents().explain
        if isinstance(self.inner, Poolable):
            explain_inner = partial(self.inner.explain_after, before)
        return self._terms(reading, explain_inner, choose, dtype)

    def _terms(
        self, reading: Reading, explain_inner: _Explain, choose: Choice, dtype: torch.dtype
    ) -> Terms:
        scoring, (seen, unusual, novelty) = self.module.scoring, reading

        def choose_sources(agreement: Tensor) -> tuple[Tensor, Tensor]:
            return _of_both(scoring.sources(agreement)[0], *choose(scoring(agreement, unusual)))

        inner = explain_inner(seen, choose_sources, dtype)
        scores = scoring(inner.scores, unusual)
        labels, rivals = choose(scores)
        per_class = scoring.sources(inner.scores)
        sources, offsets = (_of_both(columns, labels, rivals) for columns in per_class)
        differ = (sources[0] != sources[1])[:, None]
        regions = _empty_regions(inner.values) if inner.regions is None else inner.regions
        shares = inner.contributions * scoring.component_weight
        places = regions if inner.places is None else inner.places
        terms = [(shares, inner.values, inner.kinds * differ, regions * differ[:, :, None], places)]
        novel = None
        if self.module.novelty is not None and novelty is not None:
            novel = self.module.novelty.detection(novelty)
            terms.append(self._unusual_term(novelty, unusual.to(dtype), labels, rivals))
        threshold = (offsets[0] - offsets[1])[:, None]
        kinds = torch.full_like(threshold, int(Kind.THRESHOLD), dtype=torch.long)
        nowhere = _empty_regions(threshold)
        terms.append((threshold, threshold.abs(), kinds, nowhere, nowhere))
        joined = (torch.cat(column, 1) for column in zip(*terms, strict=True))
        contributions, values, kinds, regions, places = joined
        presence = self.inner.presence(seen) if isinstance(self.inner, Localising) else None
        heat, named = defect_heat(novel, presence, scoring, labels)
        of_parts = contributions, values, kinds, regions
        return Terms(scores, inner.embeddings, *of_parts, heat, named, places)

    def locate(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return (self.inner or _NoComponents()).locate(self._seen(inputs))

    def figures(self, inputs: Tensor, pixels: Tensor, label: int, rival: int) -> list[Figure]:
        figures: list[Figure] = []
        if novelty := self.module.novelty:
            figures.append(unusual_region_figure(novelty, self.grid, self.patches, inputs, pixels))
        if isinstance(self.inner, Illustrated):
            seen = self._seen(inputs[None])
            (sources,), _ = self.module.scoring.sources(self.inner.module(seen))
            label, rival = sources[[label, rival]].tolist()
            figures += self.inner.figures(seen[0], pixels, label, rival) if label != rival else []
        return figures

    def diagnose(
        self,
        training: Examples,
        unseen: Examples,
        learner: Learner | None,
        *,
        show_images: bool,
        columns: Mapping[str, Sequence[str]],
    ) -> tuple[list[Figure], list[Notice]]:
        if not isinstance(self.inner, Illustrated):
            return [], []
        known = unseen[torch.isin(unseen.labels, training.labels)]  # which leaves out `unusual`
        training, known = map(self._seen_examples, (training, known or training))
        return self.inner.diagnose(
            training, known, learner, show_images=show_images, columns=columns
        )

    def _seen(self, inputs: Tensor) -> Tensor:
        """What the components get of these inputs."""
        novelty = self.module.novelty if self.inner and self.module.on_residuals else None
        return inputs if novelty is None else novelty.residuals(inputs)

    def _seen_examples(self, examples: Examples) -> Examples:
        return replace(
            examples,
            inputs=Mapped(examples.inputs, self._seen),
            encode=lambda pixels: self._seen(examples.encode(pixels)),
        )

    def _unusual_term(
        self, novelty: Tensor, unusual: Tensor, labels: Tensor, rivals: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        # By novelty, since the detections of all gross defects tie at 1.
        scoring, worst = self.module.scoring, novelty.flatten(1).argmax(1)
        sign = scoring.raised[labels] - scoring.raised[rivals]
        # A low threshold can call an image unusual below ½, and it still needs its box.
        is_found = (unusual >= 0.5) | (labels == len(scoring.raised) - 1)
        kinds = torch.where(is_found, int(Kind.UNUSUAL), int(Kind.ABSENT))
        positions = torch.stack([worst // self.cells[1], worst % self.cells[1]], 1)
        places = self.grid.regions(positions)[:, None]
        share = scoring.region_weight * sign * (2 * unusual - 1)
        return (
            share[:, None],
            unusual[:, None],
            kinds[:, None],
            places * is_found[:, None, None],
            places,
        )


class _NoComponents:
    """Stands in for the components of a model that has seen only its normal class."""

    def assess(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return torch.zeros_like(inputs[:, :1, 0, 0]), inputs.mean((2, 3))

    def explain(self, inputs: Tensor, choose: Choice, dtype: torch.dtype) -> Terms:
        values, regions = self.locate(inputs)
        return Terms(*self.assess(inputs), values.to(dtype), values, values.long(), regions)

    def locate(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return inputs[:, :0, 0, 0], _empty_regions(inputs[:, :0, 0, 0])


def _of_both(columns: Tensor, labels: Tensor, rivals: Tensor) -> tuple[Tensor, Tensor]:
    """Each image's value in its label's column, and in its rival's."""
    of_label, of_rival = columns.gather(1, torch.stack([labels, rivals], 1)).unbind(1)
    return of_label, of_rival


def _empty_regions(values: Tensor) -> Tensor:
    return torch.zeros_like(values, dtype=torch.float32)[:, :, None].expand(-1, -1, 4)
