"""A model run by torch: from pixels or examples to outputs."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from partwise.backbones.encoder import Encoder
from partwise.backbones.familiarity import familiarity
from partwise.backbones.grid import pixel_boxes
from partwise.backbones.preparation import PreparedData
from partwise.backbones.preprocessing import Preprocessing
from partwise.core.classifier import Certifiable, Choice, Classifier, best_two
from partwise.core.console import track
from partwise.core.examples import Examples, as_columns
from partwise.core.outputs import Outputs
from partwise.core.processes import SINGLE_PROCESS, ProcessGroup
from partwise.decision.base import Decision
from partwise.inference.engine import InputImage, batch_size
from partwise.inference.preprocessing_engine import PreprocessingEngine
from partwise.methods.tiled import TiledClassifier

BATCH = 64
CERTIFIED_AT_ONCE = 32  # Each image needs its offset from every component, in float64.


@dataclass(frozen=True)
class TorchEngine(PreprocessingEngine):
    """Without `references`, every image is familiar.

    It computes on the device of `processes`, but takes and gives tensors on the CPU, where
    `encoder` and `classifier` also stay, for pictures and edits.
    """

    encoder: Encoder
    classifier: Classifier
    references: Tensor | None = None
    processes: ProcessGroup = SINGLE_PROCESS

    @property
    def preprocessing(self) -> Preprocessing:
        return self.encoder.preprocessing

    @property
    def batch_size(self) -> int:
        return batch_size(self.area, accelerated=self.processes.device.type != "cpu")

    @property
    def is_certified(self) -> bool:
        return isinstance(self.classifier, Certifiable)

    def predict(self, images: Sequence[InputImage]) -> Outputs:
        if self.tiles:
            return self.explain(images, None)
        return self.of_pixels(_stacked(images))

    @torch.no_grad()
    def explain(self, images: Sequence[InputImage], against: int | None) -> Outputs:
        pixels = _stacked(images)
        dtype = torch.float32 if self.processes.device.type == "mps" else torch.float64
        with self._on_device() as (placed, device):
            sizes = torch.tensor([[image.size] for image in images])
            choose = partial(best_two, against=against)
            pixels = pixels.to(device)
            encoded = placed.encoder.encode(pixels, frozen=True)
            before = [torch.tensor(array) for array in images[0].before or ()]
            found = placed.explained(pixels, sizes, choose, dtype, encoded, before)
        found["sizes"] = sizes[:, 0]
        found |= zip(["radii"], self._radii(found["inputs"]), strict=False)
        return Outputs.of({name: tensor.cpu().numpy() for name, tensor in found.items()})

    def explained(
        self,
        pixels: Tensor,
        sizes: Tensor,
        choose: Choice,
        dtype: torch.dtype,
        encoded: tuple[Tensor, Tensor | None] | None = None,
        before: Sequence[Tensor] = (),
    ) -> dict[str, Tensor]:
        """The fields of `Outputs` by name. All but `inputs` are outputs of the ONNX graph too.

        For a tiled model the pixels are tiles, and `before` may have the fields of `Pooled`.
        """
        inputs, embeddings = encoded or self.encoder.encode(pixels)
        if not isinstance(classifier := self.classifier, TiledClassifier):
            terms = classifier.explain(inputs, choose, dtype)
        elif before:
            terms = classifier.inner.explain_after(before[0], inputs, choose, dtype)
            assert embeddings is not None
            embeddings = before[1] + embeddings
        else:
            terms = classifier.inner.explain(inputs, choose, dtype)
        found = {
            "scores": terms.scores,
            "contributions": terms.contributions,
            "values": terms.values,
            "kinds": terms.kinds,
            "familiarity": self.familiarity(terms.embeddings, embeddings),
            "inputs": inputs,
        }
        if terms.regions is not None:
            found["boxes"] = pixel_boxes(terms.regions.to(dtype), sizes)
        if self.tiles and terms.places is not None and embeddings is not None:
            found["places"] = pixel_boxes(terms.places.to(dtype), sizes)
            found["embeddings"] = embeddings
        if terms.heat is not None:
            assert terms.heat_labels is not None
            found |= {"heat": terms.heat, "heat_labels": terms.heat_labels}
            found["pixels"] = (255 * pixels).round().byte()
            if self.roi and not self.tiles:
                # A transformer spreads a defect into the grey outside, where there can be none.
                inside, (_, rows, columns) = self.encoder.preprocessing.inside(), terms.heat.shape
                shares = (
                    Image.fromarray(inside)
                    .convert("F")
                    .resize((columns, rows), Image.Resampling.BOX)
                )
                found["heat"] = terms.heat * torch.tensor(np.asarray(shares) > 0)
                found["inside"] = torch.tensor(inside).expand(pixels.shape[0], -1, -1)
        return found

    @torch.no_grad()
    def of_pixels(self, pixels: Tensor) -> Outputs:
        with self._on_device() as (placed, device):
            encoded = placed.encoder.encode(pixels.to(device), frozen=True)
        return _outputs(*self._columns(*encoded))

    @torch.no_grad()
    def of_examples(self, examples: Examples, title: str) -> Outputs:
        def columns(batch: Examples) -> list[Tensor]:
            return self._columns(batch.read(), self.embeddings(batch) if batch.embeddings else None)

        return _outputs(*examples.collect(BATCH, columns, title))

    def settled(
        self, data: PreparedData, examples: Examples, decision: Decision, title: str
    ) -> Outputs:
        """`of_examples` with the answers of float32: any close call is computed again in that."""
        outputs = self.of_examples(examples, title)
        if data.is_rough:
            close = np.flatnonzero(decision.is_close_call(outputs))
            for rows in track(close[:, None], "Checking close calls", len(close)):
                exact = self._in_float32(examples[rows])
                outputs.scores[rows], outputs.familiarity[rows] = exact.scores, exact.familiarity
        return outputs

    @torch.no_grad()
    def scores_with(self, image: Examples, rows: np.ndarray, versions: Tensor) -> Tensor:
        """One image's scores (V × C) with other pixels (V × rows × …) in some rows of its tiles."""
        tiles = image.in_tiles()
        inputs, changed = tiles.read(), tiles.rows.searchsorted(rows)
        with self._on_device() as (placed, device):
            encoded, _ = placed._encode(versions.flatten(0, 1).to(device))
            inputs, scores = inputs.to(device), []
            for version in encoded.split(len(rows)):
                inputs[changed] = version
                scores.append(placed.classifier.module(as_columns(inputs, 1)))
        return torch.cat(scores).cpu()

    def assess(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Scores and familiarity, both differentiable."""
        with self._on_device() as (placed, device):
            inputs, embeddings = placed._encode(pixels.to(device))
            scores, of_classifier = placed.classifier.assess(inputs)
            return scores.cpu(), placed.familiarity(of_classifier, embeddings).cpu()

    def scores(self, pixels: Tensor) -> Tensor:
        with self._on_device() as (placed, device):
            scores: Tensor = placed.classifier.module(placed._encode(pixels.to(device))[0])
        return scores.cpu()

    @torch.no_grad()
    def embeddings(self, examples: Examples) -> Tensor:
        if examples.embeddings is not None:
            return torch.from_numpy(examples.embeddings(examples.rows))
        return examples.collect(BATCH, lambda batch: self.classifier.assess(batch.read()))[1]

    def familiarity(self, of_classifier: Tensor, of_backbone: Tensor | None) -> Tensor:
        """By the backbone's embeddings if there are any, and otherwise by the classifier's."""
        if self.references is None:
            return torch.ones_like(of_classifier[:, 0])
        return familiarity(of_classifier if of_backbone is None else of_backbone, self.references)

    @torch.no_grad()
    def _in_float32(self, image: Examples) -> Outputs:
        with self._on_device() as (placed, device):
            batches = (
                x.pixels[x.rows].to(device) for x in image.in_tiles().chunks(self.batch_size)
            )
            inputs, embeddings = map(torch.cat, zip(*map(placed._encode, batches), strict=True))
        return _outputs(*self._columns(as_columns(inputs, 1), embeddings.mean(0, keepdim=True)))

    def _encode(self, pixels: Tensor) -> tuple[Tensor, Tensor | None]:
        return self.encoder.encode(pixels, frozen=not pixels.requires_grad)

    def _columns(self, inputs: Tensor, embeddings: Tensor | None) -> list[Tensor]:
        with self._on_device() as (placed, device):
            scores, of_classifier = placed.classifier.assess(inputs.to(device))
            of_backbone = None if embeddings is None else embeddings.to(device)
            columns = [scores, placed.familiarity(of_classifier, of_backbone)]
        return [*(column.cpu() for column in columns), *self._radii(inputs)]

    def _radii(self, inputs: Tensor) -> list[Tensor]:
        """On the CPU, since they need float64, which MPS lacks."""
        if not isinstance(self.classifier, Certifiable):
            return []
        return [torch.cat([*map(self.classifier.certify, inputs.cpu().split(CERTIFIED_AT_ONCE))])]

    @contextmanager
    def _on_device(self) -> Iterator[tuple[Self, torch.device]]:
        if (device := self.processes.device).type == "cpu":
            yield self, device
        else:
            placed = self._placed
            with device:  # New tensors, such as a range of indices, start there too.
                yield placed, device

    @cached_property
    def _placed(self) -> Self:
        placed, device = copy.deepcopy(replace(self)), self.processes.device
        placed.encoder.to(device)
        placed.classifier.module.to(device)
        references = None if self.references is None else self.references.to(device)
        return replace(placed, references=references)


def _stacked(images: Sequence[InputImage]) -> Tensor:
    return torch.from_numpy(np.stack([image.pixels for image in images]))


def _outputs(*columns: Tensor | None) -> Outputs:
    arrays: list[Any] = [None if column is None else column.numpy() for column in columns]
    return Outputs(*arrays)
