"""A trained CBC, as the rest of partwise sees it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from partwise.backbones.parts import part_regions
from partwise.core.classifier import Choice, Terms, as_embedding
from partwise.core.examples import Examples
from partwise.core.figures import ComponentPreview, Figure
from partwise.core.learner import Learner
from partwise.core.method import Task, Weights
from partwise.core.notices import Notice
from partwise.core.outputs import Kind
from partwise.decision.sentences import ITEMS_SHOWN
from partwise.methods.cbc import certificates, evidence
from partwise.methods.cbc.evidence import Split, Trace
from partwise.methods.cbc.figures import CBCFigures
from partwise.methods.cbc.nn.network import CBC
from partwise.methods.cbc.nn.parts import FREE_PATCH, PartDetection
from partwise.methods.cbc.nn.subsets import narrowed
from partwise.methods.cbc.recipes import architecture
from partwise.methods.cbc.recipes.architecture import Geometry
from partwise.methods.cbc.recipes.settings import CBCRecipe

DETECTED = 0.5
NEEDED = 0.25  # of the weight that a class gives its most important component


class TrainedCBC:
    def __init__(
        self,
        network: CBC,
        ids: Sequence[int],
        geometry: Geometry,
        classes: Sequence[str],
        whole_image: Tensor,
    ) -> None:
        self.network, self.module = network.eval(), network.fold()
        self.ids, self.geometry, self.classes = ids, geometry, classes
        self.whole_image = whole_image  # for each component, whether its box would mislead
        self._figures = CBCFigures(network, ids, geometry, classes)

    def previews(self) -> list[ComponentPreview]:
        components, marks = self.network.components, self.whole_image.tolist()
        pictures = components.values.detach().numpy()
        shown = pictures if components.space == "input" else [None] * len(pictures)
        totals = Counter(owners := self._owners())
        rows = zip(self.ids, owners, shown, marks, strict=True)
        return [
            ComponentPreview(
                part,
                self._default_name(part, owner, is_only=totals[owner] == 1),
                picture,
                whole_image=mark,
                owner=owner,
            )
            for part, owner, picture, mark in rows
        ]

    def plans(self) -> tuple[Tensor, Tensor]:
        """The weights of presence and absence (C × K), averaged over stacks, summed over cells."""
        return self.module.positive.sum((3, 4)).mean(1), self.module.negative.sum((3, 4)).mean(1)

    def only(self, positions: Tensor) -> Self:
        network = narrowed(self.network, positions)
        ids = [self.ids[position] for position in positions.tolist()]
        return type(self)(network, ids, self.geometry, self.classes, self.whole_image[positions])

    def assess(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        traced = evidence.trace(self.module, inputs)
        return traced.hypotheses, as_embedding(traced.features)

    def explain(self, inputs: Tensor, choose: Choice, dtype: torch.dtype) -> Terms:
        return self._terms(evidence.trace(self.module, inputs), choose, dtype)

    def explain_after(
        self, before: Tensor, inputs: Tensor, choose: Choice, dtype: torch.dtype
    ) -> Terms:
        return self._terms(evidence.trace(self.module, inputs, before), choose, dtype)

    def locate(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        strongest, positions = evidence.peaks(self.module.detect(inputs))
        return strongest, self.geometry.grid.regions(positions)

    def presence(self, inputs: Tensor) -> Tensor | None:
        if self.geometry.pooled != (1, 1) or self.geometry.detections != inputs.shape[2:]:
            return None
        present, absent = self.plans()
        is_needed = (present > absent) & (present >= NEEDED * present.amax(1, keepdim=True))
        is_needed &= ~self.whole_image.to(is_needed.device)
        return (self.module.detect(inputs)[:, None] * is_needed[:, :, None, None]).amax(2)

    @torch.no_grad()
    def figures(self, inputs: Tensor, pixels: Tensor, label: int, rival: int) -> list[Figure]:
        traced = evidence.trace(self.module, inputs[None])
        split = evidence.split_gap(self.module, traced, *torch.tensor([[label], [rival]]))
        ranking = split.contributions[0].abs().argsort(descending=True)[: int(split.relevant.sum())]
        # The order of the evidence table: the largest contributions, with present ones first.
        absent = (split.detections[0] < DETECTED).tolist()
        shown = sorted(ranking[:ITEMS_SHOWN].tolist(), key=absent.__getitem__)
        return self._figures.of_image(inputs, pixels, shown, (label, rival))

    def diagnose(
        self,
        training: Examples,
        unseen: Examples,
        learner: Learner | None,
        *,
        show_images: bool,
        columns: Mapping[str, Sequence[str]],
    ) -> tuple[list[Figure], list[Notice]]:
        history = learner.network.get_buffer("notes.history") if learner else torch.zeros(0, 0)
        return self._figures.of_model(training, history, show_images=show_images), []

    def _terms(self, traced: Trace, choose: Choice, dtype: torch.dtype) -> Terms:
        split = self._split(traced, choose, dtype)
        positions = split.positions
        if self.geometry.fine_boxes:
            positions = evidence.centroids(traced.detections, positions)
        places = self.geometry.grid.regions(positions)
        of_parts = split.contributions, split.detections, *self._states(traced, split, places)
        return Terms(traced.hypotheses, as_embedding(traced.features), *of_parts, places=places)

    def _split(self, traced: Trace, choose: Choice, dtype: torch.dtype) -> Split:
        return evidence.split_gap(self.module, traced, *choose(traced.hypotheses), dtype=dtype)

    def _states(self, traced: Trace, split: Split, places: Tensor) -> tuple[Tensor, Tensor]:
        """Each component's `Kind` and its region."""
        kinds = torch.where(split.detections >= DETECTED, int(Kind.PRESENT), int(Kind.ABSENT))
        kinds = kinds * split.relevant
        # The best match of something that isn't there lies anywhere, so absence has no box.
        boxed = (kinds == int(Kind.PRESENT)) & ~self.whole_image.to(kinds.device)
        return kinds, places * boxed[:, :, None]

    def _owners(self) -> list[str | None]:
        """For each component, the class that most needs it present."""
        if self.geometry.reasoning != (1, 1):
            return [None] * len(self.ids)  # Every class uses every stroke somewhere.
        present, absent = self.plans()
        reliance, owners = present.max(0)
        is_needed = reliance > absent.gather(0, owners[None])[0]
        pairs = zip(owners.tolist(), is_needed.tolist(), strict=True)
        return [self.classes[owner] if needed else None for owner, needed in pairs]

    def _default_name(self, part: int, owner: str | None, *, is_only: bool) -> str:
        if owner is None:
            return f"component {part}"
        if self.geometry.detections != (1, 1):
            return f"pattern {part} of {owner}"
        return f"{owner} pattern" if is_only else f"{owner} pattern {part}"


class SharedPartsCBC(TrainedCBC):
    """A look's box is that of its part, whether the look is there or not."""

    @property
    def detection(self) -> PartDetection:
        assert isinstance(self.module.detection, PartDetection)
        return self.module.detection

    def previews(self) -> list[ComponentPreview]:
        pairs = zip(super().previews(), self.detection.parts.tolist(), strict=True)
        return [
            replace(preview, shared_part=None if part == FREE_PATCH else part)
            for preview, part in pairs
        ]

    def locate(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        strongest, regions = super().locate(inputs)
        hidden, regions = self._in_parts(inputs, regions)
        return strongest * ~hidden, regions

    def clarity(self, inputs: Tensor) -> Tensor:
        clarity = self.detection.of_components(self.detection.locator(inputs).clarity)
        return clarity.clamp_min(0).masked_fill(self.detection.is_free, 1)

    def figures(self, inputs: Tensor, pixels: Tensor, label: int, rival: int) -> list[Figure]:
        """None: a look is tried at one place only, which its box shows."""
        return []

    def _states(self, traced: Trace, split: Split, places: Tensor) -> tuple[Tensor, Tensor]:
        kinds, regions = super()._states(traced, split, places)
        hidden, regions = self._in_parts(traced.features, regions)
        kinds = torch.where(hidden, int(Kind.HIDDEN), kinds) * split.relevant
        return kinds, regions * (split.relevant & ~hidden)[:, :, None]

    def _in_parts(self, features: Tensor, free_regions: Tensor) -> tuple[Tensor, Tensor]:
        """Whether each component's part is out of sight, and where it lies."""
        detection = self.detection
        sightings = detection.locator(features)
        regions = detection.of_components(part_regions(sightings.attention, self.geometry.grid))
        hidden = (detection.of_components(sightings.visibility) <= 0) & ~detection.is_free
        return hidden, free_regions.where(detection.is_free[:, None], regions)


class CertifiedCBC(TrainedCBC):
    def certify(self, inputs: Tensor, dtype: torch.dtype = torch.float64) -> Tensor:
        return certificates.certified_radii(self.module, inputs, dtype)


class MultiLabelCBC(TrainedCBC):
    """No label has a rival, so one pass explains them all."""

    def _split(self, traced: Trace, choose: Choice, dtype: torch.dtype) -> Split:
        return evidence.split_scores(self.module, traced, dtype)


def restore(recipe: CBCRecipe, task: Task, weights: Weights) -> TrainedCBC:
    state = dict(weights)
    ids = state.pop("ids").tolist()
    whole_image = state.pop("whole_image", torch.zeros(len(ids), dtype=torch.bool))
    state.pop("held", None)  # Only an edit needs to know what is held.
    with torch.random.fork_rng(devices=[]):  # Loading must not move the user's generator.
        network = architecture.build(recipe, task, len(ids))
    network.load_state_dict(state)
    kind = CertifiedCBC if certificates.is_certifiable(network, task.image_size) else TrainedCBC
    kind = MultiLabelCBC if task.multi_label else SharedPartsCBC if recipe.shared_parts else kind
    return kind(network, ids, architecture.measure(recipe, task), task.classes, whole_image)
