"""A trained CBC, as the rest of partwise sees it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from partwise.cbc import certificates
from partwise.cbc.architecture import Geometry
from partwise.cbc.evidence import Split, Trace, centroids, split_gap, trace
from partwise.cbc.figures import Artist
from partwise.cbc.network import CBC
from partwise.method import Account, Examples, Learner, Review, Term, as_embedding, best_two
from partwise.views import Figure

DETECTED = 0.5


class TrainedCBC:
    def __init__(
        self, network: CBC, ids: Sequence[int], geometry: Geometry, classes: Sequence[str]
    ) -> None:
        self.network = network.eval()
        self.module = network.fold()
        self.ids = ids
        self.geometry = geometry
        self.classes = classes

    def default_names(self) -> list[str]:
        """Call each component after the class that most needs it present, its main one first."""
        names = [f"component {part}" for part in self.ids]
        if self.geometry.reasoning != (1, 1):
            return names  # Every class uses every stroke somewhere, so none owns it.
        present, absent = self.plans()
        reliance, owners = present.max(0)
        whole = self.geometry.detections == (1, 1)
        totals, seen = Counter(owners[reliance > 0].tolist()), Counter[int]()
        for index in reliance.argsort(descending=True, stable=True).tolist():
            owner = int(owners[index])
            if reliance[index] > absent[owner, index]:
                seen[owner] += 1
                name = f"{self.classes[owner]} {'pattern' if whole else 'part'}"
                names[index] = name if totals[owner] == 1 else f"{name} {seen[owner]}"
        return names

    def pictures(self) -> Tensor | None:
        components = self.network.components
        return components.values.detach() if components.space == "input" else None

    def plans(self) -> tuple[Tensor, Tensor]:
        """Averaged over a class's stacks, and summed over positions."""
        return self.module.positive.sum((3, 4)).mean(1), self.module.negative.sum((3, 4)).mean(1)

    def spans(self) -> None:
        return None

    def read(self, inputs: Tensor) -> list["Reading"]:
        traces = trace(self.module, inputs).of_each_image()
        return [Reading(self, *pair) for pair in zip(inputs, traces, strict=True)]

    def account(self, inputs: Tensor) -> Account:
        traced = trace(self.module, inputs)
        split = split_gap(self.module, traced, *best_two(traced.hypotheses), dtype=inputs.dtype)
        present = split.relevant & (split.detections >= DETECTED)
        regions = self.regions(traced, split.positions) * present[:, :, None]
        return Account(
            traced.hypotheses, as_embedding(traced.features), split.contributions, regions
        )

    def assess(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.module.extractor(inputs)
        return self.module.classify(features), as_embedding(features)

    def certify(self, inputs: Tensor) -> Tensor | None:
        if not certificates.is_certifiable(self.module, self.geometry.image):
            return None
        return torch.cat(
            [certificates.certified_radii(self.module, one) for one in inputs.split(32)]
        )

    def locate(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        detections = self.module.detect(inputs)
        strongest, where = detections.flatten(2).max(2)
        positions = torch.stack(torch.unravel_index(where, detections.shape[2:]), -1)
        return strongest, self.geometry.regions(positions)

    def review(
        self, training: Examples, unseen: Examples, learner: Learner | None, *, show_images: bool
    ) -> Review:
        history = learner.network.get_buffer("notes.history") if learner else torch.zeros(0, 0)
        return Review(self.artist().of_model(training, history, show_images=show_images))

    def regions(self, traced: Trace, positions: Tensor) -> Tensor:
        if self.geometry.fine_boxes:
            positions = centroids(traced.detections, positions)
        return self.geometry.regions(positions)

    def artist(self) -> Artist:
        return Artist(self.network, self.ids, self.geometry, self.classes)


@dataclass(frozen=True)
class Reading:
    model: TrainedCBC
    inputs: Tensor
    traced: Trace

    @property
    def scores(self) -> Tensor:
        return self.traced.hypotheses[0]

    @property
    def embedding(self) -> Tensor:
        return as_embedding(self.traced.features)[0]

    def terms(self, label: int, rival: int) -> list[Term]:
        split = self._split(label, rival)
        kept = split.relevant.nonzero().flatten()
        regions = self.model.regions(self.traced, split.positions[None])[0, kept]
        columns = (kept, split.detections[kept], split.contributions[kept], regions)
        return [
            Term(self.model.ids[index], "present", value, contribution, tuple(region))
            if value >= DETECTED
            # The best match of something that isn't there lies anywhere, so absence has no box.
            else Term(self.model.ids[index], "absent", value, contribution, None)
            for index, value, contribution, region in zip(
                *(column.tolist() for column in columns), strict=True
            )
        ]

    def figures(self, pixels: Tensor, label: int, rival: int) -> list[Figure]:
        split = self._split(label, rival)
        ranking = split.contributions.abs().argsort(descending=True)[: int(split.relevant.sum())]
        return self.model.artist().of_image(
            self.inputs, pixels, self.traced.detections[0], ranking.tolist(), (label, rival)
        )

    def _split(self, label: int, rival: int) -> Split:
        split = split_gap(
            self.model.module, self.traced, torch.tensor([label]), torch.tensor([rival])
        )
        return Split(*(batch[0] for batch in split))
