"""The self-check: the same images through a model and its file."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from partwise.backbones.grid import Size
from partwise.core.classifier import Certifiable, best_two
from partwise.core.console import log, track
from partwise.core.errors import ImageError
from partwise.core.notices import log_notices
from partwise.core.outputs import Outputs
from partwise.core.wording import argument, counted
from partwise.data.dataset import Dataset
from partwise.data.decoding import decode
from partwise.data.picture import Picture
from partwise.data.spec import DataRequest
from partwise.data.splits import strata
from partwise.inference.engine import EIGHT_BITS
from partwise.inference.inputs import Pending
from partwise.inference.onnx_engine import OnnxEngine
from partwise.inference.postprocessor import Postprocessor
from partwise.inference.torch_engine import TorchEngine
from partwise.store.config import Config

# On the model's height and width: as it is, enlarged, reduced, and both at once.
SCALES = ((1, 1), (0.4, 0.7), (2.3, 3.1), (0.6, 1.9))
FEWEST_LABELLED, MOST_LABELLED = 100, 1000  # One image is then 1% to 0.1% of accuracy.
RANGE_IMAGES = 32


class LabelledSample(NamedTuple):
    """Real images, with the indices of their classes."""

    images: list[Pending]
    labels: np.ndarray
    split: str
    for_ranges: list[Pending]  # others, from which the activations' ranges are measured


class OutputPair(NamedTuple):
    """What a model and its file computed for the same images."""

    model: Outputs
    file: Outputs

    def differences(self) -> dict[str, float]:
        """The largest in scores, contributions and each figure of a whole image, by name.

        A part's value and box are left out: where two places nearly tie, either is right.
        """
        return {
            name: float(np.abs(exact - vars(self.file)[name]).max())
            for name, exact in vars(self.model).items()
            if exact is not None and (exact.ndim == 1 or name in ("scores", "contributions"))
        }

    def changes(self, postprocessor: Postprocessor, field: str) -> int:
        """How many images' predictions differ in this field."""
        rows = [slice(row, row + 1) for row in range(len(self.model.scores))]
        sides = ([postprocessor.prediction(None, side[row]) for row in rows] for side in self)
        return sum(getattr(a, field) != getattr(b, field) for a, b in zip(*sides, strict=True))


def labelled_sample(config: Config, request: DataRequest) -> LabelledSample:
    """From the test split, if there is one."""
    dataset, spec = config.open_data(request)
    log_notices(dataset.problems)
    split, reduce_above = dataset.evaluation_split, config.preprocessing.reduce_above
    rows = np.sort(np.random.default_rng(0).permutation(dataset.rows(split))[:MOST_LABELLED])
    if split == "train":
        log.warning(
            "The data have no test split, so the 8-bit file may be checked on training images, "
            f"which can hide a loss of accuracy. Give data with one, with {argument('data')}."
        )
    if len(rows) < FEWEST_LABELLED:
        log.warning(
            "The 8-bit file is checked on only %s, so its accuracy is a rough estimate. Use at "
            "least %d.",
            *(counted(len(rows), "image"), FEWEST_LABELLED),
        )
    others = dataset.rows("train") if "train" in dataset.splits else rows
    others = others[_interleaved_by_class(strata(dataset.labels[others]))[:RANGE_IMAGES]]
    if spec.skip_bad:  # Training left those images out, so they mustn't stop the export.
        rows, others = _readable(dataset, rows), _readable(dataset, others)
    images = [Pending.from_set(dataset.images, row, reduce_above) for row in rows.tolist()]
    for_ranges = [Pending.from_set(dataset.images, row, reduce_above) for row in others.tolist()]
    return LabelledSample(images, dataset.labels_for(config.classes, rows), split, for_ranges)


def _readable(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    kept = []
    for row in rows.tolist():
        with suppress(ImageError):
            dataset.images.read(row)
            kept.append(row)
    return np.array(kept, rows.dtype)


def _interleaved_by_class(labels: np.ndarray) -> np.ndarray:
    """A random order in which the classes take turns, so that a rare one comes early too."""
    order, turns = np.random.default_rng(0).permutation(len(labels)), np.zeros(len(labels))
    for label in np.unique(labels):
        members = labels[order] == label
        turns[members] = np.arange(members.sum())
    return order[np.argsort(turns, kind="stable")]


def synthetic_batches(config: Config, input_size: Size | None) -> Iterator[np.ndarray]:
    """Batches of blotches with fine grain, so that the check needs no data."""
    preprocessing, generator = config.preprocessing, torch.Generator().manual_seed(0)
    black, white = preprocessing.value_range or EIGHT_BITS
    read = preprocessing.tiles or preprocessing
    for index, (down, across) in enumerate(SCALES):
        size = input_size or (max(1, round(read.height * down)), max(1, round(read.width * across)))
        count = 1 if input_size or preprocessing.tiles else 1 + index % 3
        blotches = F.interpolate(torch.rand(count, 3, 5, 5, generator=generator), size)
        images = blotches.lerp(torch.rand(blotches.shape, generator=generator), 0.3)
        raw = images.permute(0, 2, 3, 1) * (white - black) + black
        yield (raw if preprocessing.value_range else raw.round().byte()).contiguous().numpy()


def as_inputs(
    file: OnnxEngine, images: Sequence[Pending], title: str = "Comparing"
) -> Iterator[np.ndarray]:
    for image in track(images, title, len(images)):
        picture = image.decode()
        picture = _stretched(picture, file.input_size) if file.input_size else picture
        yield np.stack([file.prepare(image.path, picture, None).pixels])


def _stretched(picture: Picture, size: Size) -> Picture:
    """Near enough to what a camera of that size would give. Model and file both get the result."""
    raw = torch.from_numpy(picture.pixels.astype(np.float32)).permute(2, 0, 1)
    pixels = F.interpolate(raw[None], size, mode="bilinear", antialias=True)[0].permute(1, 2, 0)
    pixels = pixels if picture.pixels.dtype.kind == "f" else pixels.round()
    return replace(picture, pixels=pixels.numpy().astype(picture.pixels.dtype), size=size[::-1])


def compare(model: TorchEngine, file: OnnxEngine, batches: Iterable[np.ndarray]) -> OutputPair:
    compared = _compared_in_tiles if model.tiles else _compared
    found = [compared(model, file, images) for images in batches]
    return OutputPair(*map(Outputs.join, zip(*found, strict=True)))


@torch.no_grad()
def _compared(model: TorchEngine, file: OnnxEngine, images: np.ndarray) -> OutputPair:
    from_file = Outputs.of(file.run(images))
    pictures = [decode(image, reduce_above=file.reduce_above) for image in images]
    pixels = torch.from_numpy(np.stack([*map(model.preprocessing, pictures)]))
    # The file's own two classes: where two nearly tie, either order is right.
    pair, size = best_two(torch.from_numpy(from_file.scores)), torch.tensor(pictures[0].size)
    exact = model.explained(pixels, size, lambda _: pair, torch.float64)
    inputs = exact.pop("inputs")
    if isinstance(model.classifier, Certifiable):
        exact["radii"] = model.classifier.certify(inputs)
    from_model = Outputs.of({name: tensor.numpy() for name, tensor in exact.items()})
    # Without the pixels, which a thousand images would pile up.
    return OutputPair(replace(from_model, pixels=None), replace(from_file, pixels=None))


@torch.no_grad()
def _compared_in_tiles(model: TorchEngine, file: OnnxEngine, images: np.ndarray) -> OutputPair:
    """As other programs run the file, which then reads blank tiles too."""
    found = file.run(images)
    from_file = Outputs(found["scores"], found["familiarity"], contributions=found["contributions"])
    black, white = model.value_range or EIGHT_BITS
    unit = ((torch.from_numpy(images).movedim(3, 1) - black) / (white - black)).clamp(0, 1)
    inputs, embeddings = model.encoder.encode_whole(unit, frozen=True)
    labels, rivals = best_two(torch.from_numpy(from_file.scores))

    def as_in_file(scores: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return labels.expand(len(scores)), rivals.expand(len(scores))

    terms = model.classifier.explain(inputs, as_in_file, torch.float64)
    familiarity = model.familiarity(terms.embeddings, embeddings).numpy()
    from_model = Outputs(
        terms.scores.numpy(), familiarity, contributions=terms.contributions.numpy()
    )
    return OutputPair(from_model, from_file)
