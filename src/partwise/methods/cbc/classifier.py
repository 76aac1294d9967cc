"""A trained CBC, as the rest of partwise sees it."""

from collections import Counter
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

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
from partwise.methods.cbc.recipes import architecture
from partwise.methods.cbc.recipes.architecture import Geometry
from partwise.methods.cbc.recipes.settings import CBCRecipe

DETECTED = 0.5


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
        rows = zip(self.ids, self._default_names(), shown, marks, strict=True)
        return [
            ComponentPreview(part, name, picture, whole_image=mark)
            for part, name, picture, mark in rows
        ]

    def plans(self) -> tuple[Tensor, Tensor]:
        """The weights of presence and absence (C × K), averaged over stacks, summed over cells."""
        return self.module.positive.sum((3, 4)).mean(1), self.module.negative.sum((3, 4)).mean(1)

    def assess(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        traced = evidence.trace(self.module, inputs)
        return traced.hypotheses, as_embedding(traced.features)

    def explain(self, inputs: Tensor, choose: Choice, dtype: torch.dtype) -> Terms:
        traced = evidence.trace(self.module, inputs)
        split = self._split(traced, choose, dtype)
        kinds = torch.where(split.detections >= DETECTED, int(Kind.PRESENT), int(Kind.ABSENT))
        kinds, positions = kinds * split.relevant, split.positions
        if self.geometry.fine_boxes:
            positions = evidence.centroids(traced.detections, positions)
        # The best match of something that isn't there lies anywhere, so absence has no box.
        boxed = (kinds == int(Kind.PRESENT)) & ~self.whole_image.to(kinds.device)
        regions = self.geometry.grid.regions(positions) * boxed[:, :, None]
        scores, embeddings = traced.hypotheses, as_embedding(traced.features)
        return Terms(scores, embeddings, split.contributions, split.detections, kinds, regions)

    def locate(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        strongest, positions = evidence.peaks(self.module.detect(inputs))
        return strongest, self.geometry.grid.regions(positions)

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

    def _split(self, traced: Trace, choose: Choice, dtype: torch.dtype) -> Split:
        return evidence.split_gap(self.module, traced, *choose(traced.hypotheses), dtype=dtype)

    def _default_names(self) -> list[str]:
        """Call each component after the class that most needs it present."""
        names = [f"component {part}" for part in self.ids]
        if self.geometry.reasoning != (1, 1):
            return names  # Every class uses every stroke somewhere, so none owns it.
        present, absent = self.plans()
        reliance, owners = present.max(0)
        whole = self.geometry.detections == (1, 1)
        totals = Counter(owners[reliance > 0].tolist())
        for index, owner in enumerate(owners.tolist()):
            if reliance[index] > absent[owner, index]:
                name = f"{self.classes[owner]} {'pattern' if whole else 'part'}"
                names[index] = name if totals[owner] == 1 else f"{name} {self.ids[index]}"
        return names


class CertifiedCBC(TrainedCBC):
    def certify(self, inputs: Tensor) -> Tensor:
        return certificates.certified_radii(self.module, inputs)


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
    kind = MultiLabelCBC if task.multi_label else kind
    return kind(network, ids, architecture.measure(recipe, task), task.classes, whole_image)
