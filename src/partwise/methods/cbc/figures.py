"""The paper's pictures, laid out and captioned for the report and for explanations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from partwise.core.examples import Examples
from partwise.core.figures import Chart, Figure, ImageGrid, Tile
from partwise.methods.cbc import pictures
from partwise.methods.cbc.nn.extractors import ConvExtractor
from partwise.methods.cbc.nn.network import CBC
from partwise.methods.cbc.recipes.architecture import Geometry

MOST_CLASSES = 12
MOST_COMPONENTS = 16
MOST_HEATMAPS = 8
EVENT_HEADINGS = (
    "needed and found",
    "forbidden and not found",
    "needed but missing",
    "forbidden but found",
)


@dataclass(frozen=True)
class CBCFigures:
    """Draws whichever of the pictures apply to this network."""

    network: CBC
    ids: Sequence[int]
    geometry: Geometry
    classes: Sequence[str]

    @torch.no_grad()
    def of_model(self, examples: Examples, history: Tensor, *, show_images: bool) -> list[Figure]:
        figures: list[Figure] = []
        if self._drawable:
            figures.append(self._reasoning_matrices())
            # Components may have started as training images.
            if self.network.components.values.requires_grad and show_images and len(history):
                figures.append(self._evolution(history))
        if self._spatial:
            figures.append(self._learned_plans())
            if show_images:
                figures.append(self._cut_off(examples))
        if isinstance(self.network.extractor, ConvExtractor):
            figures += [self._activations(examples), self._activation_pattern()]
        return figures

    @torch.no_grad()
    def of_image(
        self, inputs: Tensor, pixels: Tensor, ranking: Sequence[int], labels: Sequence[int]
    ) -> list[Figure]:
        figures: list[Figure] = []
        if self.geometry.detections != (1, 1) and ranking:
            figures.append(self._detections(inputs, pixels, ranking[:MOST_HEATMAPS]))
        if self._spatial:
            figures.append(self._agreement(inputs, pixels, labels))
        return figures

    @property
    def _drawable(self) -> bool:
        return self.network.components.space == "input"

    @property
    def _spatial(self) -> bool:
        return self.geometry.pooled != (1, 1)

    @property
    def _shown_classes(self) -> Sequence[str]:
        return self.classes[:MOST_CLASSES]

    def _title(self, title: str, *, by_class: bool = True) -> str:
        cut = len(self.ids) > MOST_COMPONENTS or (by_class and len(self.classes) > MOST_CLASSES)
        return f"{title} (the first ones)" if cut else title

    def _reasoning_matrices(self) -> ImageGrid:
        shown = slice(MOST_COMPONENTS)
        rows = [("", [*map(_tile, self.network.components.values[shown])])]
        for label, name, stack in self._stacks():
            matrix = pictures.reasoning_matrices(self.network, stack)[label, :, shown]
            rows.append((name, [_tile(heat=column[:, None]) for column in matrix.T]))
        return ImageGrid(
            self._title("Components and reasoning matrices"),
            "The top row shows the components. Below, each cell has three bands: the probability "
            "that the component must be present (top), doesn't matter (middle) or must be absent "
            "(bottom).",
            [f"#{part}" for part in self.ids[shown]],
            rows,
        )

    def _evolution(self, history: Tensor) -> ImageGrid:
        shown = [part for part in self.ids if part < history.shape[1]]
        return ImageGrid(
            self._title("How the components evolved", by_class=False),
            "From the start of training to its end, at evenly spaced epochs.",
            ["start", *[""] * (len(history) - 2), "end"],
            [(f"#{part}", [*map(_tile, history[:, part])]) for part in shown],
        )

    def _learned_plans(self) -> ImageGrid:
        rows = []
        for label, name, stack in self._stacks():
            matched = pictures.match(self.network, label, stack=stack)
            tiles = [_tile(heat=heat) for heat in self._heatmaps(matched)[:2]]
            tiles += [_tile(drawn) for drawn in self._reconstructions(matched)[:2]]
            rows.append((name, [_tile(heat=matched.importance), *tiles]))
        drawn = ["present, drawn", "absent, drawn"] if self._drawable else []
        return ImageGrid(
            self._title("What each class expects, and where"),
            "Independent of any image: how much each position matters, and where components must "
            "be present or absent, weighted by that. The pictures are upsampled, and the drawn "
            "ones brightened.",
            ["pixel probabilities", "must be present", "must be absent", *drawn],
            rows,
        )

    def _cut_off(self, examples: Examples) -> ImageGrid:
        rows = []
        for label, name in enumerate(self._shown_classes):
            example = examples.of_class(label)[:1]
            whole = example.pixels[example.rows]
            worth = pictures.worth(self.network, example.read()[0], label, self.geometry.grid.image)
            versions = torch.cat([whole, pictures.cut_off(whole, worth)])
            hypotheses = self.network(examples.encode(versions))
            captions = (
                f"p = {p[label]:.2f}, read as {self.classes[int(p.argmax())]}" for p in hypotheses
            )
            tiles = zip(versions, captions, strict=True)
            rows.append((name, [_tile(image, caption=text) for image, text in tiles]))
        return ImageGrid(
            self._title("Cutting off what doesn't matter"),
            "A training image, then the same with the half that matters least to its class "
            "blackened. A class that keeps its probability really does ignore that half.",
            ["whole", "cut off"],
            rows,
        )

    def _activations(self, examples: Examples) -> Chart:
        values = pictures.activations(self.network, examples.sample(256).read())
        counts, edges = np.histogram(values.numpy(), bins=60)
        return Chart(
            "Activations that reach the detection",
            "Over a sample of training images. A few huge activations would rule the cosine, and "
            "the components would then stop looking like images.",
            "activation",
            "log₁₀(1 + count)",
            (edges[:-1] + edges[1:]) / 2,
            {"activations": np.log10(1 + counts)},
            steps=True,
        )

    def _activation_pattern(self) -> Chart:
        main = int(self.network.reasoning.importance()[0].argmax())
        pattern = pictures.activation_pattern(self.network, main).numpy()
        return Chart(
            f"The features of component #{self.ids[main]}",
            "After scaling to unit norm. Activity spread over many feature maps means that the "
            "component is described by many features, and not by one amplified map.",
            "feature map",
            "activation",
            np.arange(len(pattern)),
            {"strongest position": pattern.max(1), "mean of positions": pattern.mean(1)},
            steps=True,
        )

    def _detections(self, inputs: Tensor, pixels: Tensor, shown: Sequence[int]) -> ImageGrid:
        heats = self._centred(inputs, list(shown))
        caption = "How well each place in the image matches the component. Yellow is best."
        if self.geometry.reasoning != (1, 1):
            caption += (
                " This model reasons by position, so the table above calls a component absent if "
                "it is missing where it weighs most, even if it is found elsewhere."
            )
        return ImageGrid(
            "Where each component was detected",
            caption,
            [f"#{self.ids[index]}" for index in shown],
            [("", [_tile(pixels, heat) for heat in heats])],
        )

    def _agreement(self, inputs: Tensor, pixels: Tensor, labels: Sequence[int]) -> ImageGrid:
        rows = []
        for label in labels:
            matched, name = pictures.match(self.network, label, inputs), self.classes[label]
            heats = self._heatmaps(matched)
            rows.append((name, [_tile(pixels, heat) for heat in heats]))
            if drawn := self._reconstructions(matched):
                rows.append((f"{name}, drawn", [_tile(picture) for picture in drawn]))
        return ImageGrid(
            "Agreement with each class's reasoning",
            "The first two columns speak for the class and the last two against it, weighted by "
            "its pixel probabilities. The pictures are upsampled, and the drawn ones brightened.",
            EVENT_HEADINGS,
            rows,
        )

    def _stacks(self) -> Iterator[tuple[int, str, int]]:
        stacks = self.network.reasoning.a.shape[1]
        for label, name in enumerate(self._shown_classes):
            for stack in range(stacks):
                yield label, name if stacks == 1 else f"{name}, stack {stack + 1}", stack

    def _heatmaps(self, matched: pictures.Match) -> list[Tensor]:
        return list(pictures.heatmaps(matched, self.geometry.grid.image))

    def _reconstructions(self, matched: pictures.Match) -> list[Tensor]:
        if not self._drawable:
            return []
        image_size = self.geometry.grid.image
        drawn = torch.stack(pictures.reconstructions(self.network, matched, image_size))
        return list(drawn / drawn.max().clamp_min(1e-6))

    def _centred(self, inputs: Tensor, shown: list[int]) -> Tensor:
        """Heat maps in which each detection lies at the centre of the window that it describes."""
        grid = self.geometry.grid
        covered = np.minimum(grid.image, np.multiply(self.geometry.detections, grid.stride).round())
        height, width = covered.astype(int).tolist()
        top, left = (np.subtract(grid.window, grid.stride) / 2).round().clip(0).astype(int).tolist()
        right, bottom = grid.image[1] - width - left, grid.image[0] - height - top
        heats = pictures.detection_heatmaps(self.network, inputs, (height, width))
        return F.pad(heats[shown], (left, right, top, bottom))


def _tile(image: Tensor | None = None, heat: Tensor | None = None, caption: str = "") -> Tile:
    pixels, overlay = (None if part is None else part.detach().numpy() for part in (image, heat))
    return Tile(pixels, overlay, caption=caption)
