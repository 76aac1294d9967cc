"""A trained classifier that reads large images as columns of tiles.

Its parts are pooled over all tiles, and only then does it reason. So the whole image gets the
answer, and the terms, that one grid of all their cells would give.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from partwise.core.classifier import Choice, Illustrated, Poolable, Terms, best_two
from partwise.core.examples import Examples
from partwise.core.figures import ComponentPreview, Figure
from partwise.core.learner import Learner
from partwise.core.notices import Notice

TILES_AT_ONCE = 16


class TiledClassifier:
    """`inner` reads one tile, of so many `rows` of cells. core/tiles.py describes the regions."""

    def __init__(self, inner: Poolable, rows: int) -> None:
        self.inner, self.network, self._rows = inner, inner.network, rows
        self.module = _Scores(self)

    def previews(self) -> list[ComponentPreview]:
        return self.inner.previews()

    def assess(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return self.module(inputs), inputs.mean((2, 3))

    def explain(self, inputs: Tensor, choose: Choice, dtype: torch.dtype) -> Terms:
        each = (self._explained(column, choose, dtype) for column in inputs)
        return Terms(*map(torch.cat, zip(*each, strict=True)))

    def locate(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        each = (_pooled([*map(self.inner.locate, self._tiles(column))]) for column in inputs)
        values, regions = map(torch.cat, zip(*each, strict=True))
        return values, regions

    def figures(self, inputs: Tensor, pixels: Tensor, label: int, rival: int) -> list[Figure]:
        """Of one tile."""
        inner = self.inner
        return inner.figures(inputs, pixels, label, rival) if isinstance(inner, Illustrated) else []

    def diagnose(
        self,
        training: Examples,
        unseen: Examples,
        learner: Learner | None,
        *,
        show_images: bool,
        columns: Mapping[str, Sequence[str]],
    ) -> tuple[list[Figure], list[Notice]]:
        """Nothing: a method's own figures are of components that are pictures."""
        return [], []

    def _explained(self, column: Tensor, choose: Choice, dtype: torch.dtype) -> list[Tensor]:
        """The fields of `Terms`, up to the regions."""
        batches, found = self._tiles(column), []
        for alone in (self.inner.explain(tiles, choose, dtype) for tiles in batches):
            assert alone.places is not None
            found.append((alone.values, alone.places))
        strongest, places = _pooled(found)
        whole = self.inner.explain_after(strongest, batches[0][:1], choose, dtype)
        assert whole.regions is not None
        return [*whole[:5], places * (whole.regions[:, :, 2:3] > 0)]

    def _tiles(self, column: Tensor) -> tuple[Tensor, ...]:
        return torch.split(column.unflatten(1, (-1, self._rows)).transpose(0, 1), TILES_AT_ONCE)


class _Scores(nn.Module):
    def __init__(self, classifier: TiledClassifier) -> None:
        super().__init__()
        # As an attribute, so that its weights move with this module.
        self.of_tile, self._classifier = classifier.inner.module, classifier

    def forward(self, inputs: Tensor) -> Tensor:
        return self._classifier.explain(inputs, best_two, torch.float32).scores


def _pooled(batches: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """From tiles' values (T × K) and regions, each part's strongest, and where in the column."""
    values, regions = map(torch.cat, zip(*batches, strict=True))
    strongest, tiles = values.max(0, keepdim=True)
    within = regions.gather(0, tiles[:, :, None].expand(-1, -1, 4))
    return strongest, within + tiles[:, :, None] * within.new_tensor([0, 1, 0, 1])
