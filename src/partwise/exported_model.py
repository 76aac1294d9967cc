"""An exported ONNX file as a model, which needs neither torch nor transformers."""

import os
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import NoReturn, Unpack

from partwise.core.errors import InputError, ModelError
from partwise.core.figures import ComponentPreview
from partwise.core.outputs import Outputs
from partwise.core.results import Explanation, Metrics
from partwise.data.sources import Source
from partwise.data.sources.options import TableOptions
from partwise.data.spec import DataRequest
from partwise.decision.palette import Palette
from partwise.inference.engine import Engine, InputImage, Peers
from partwise.inference.predictor import Predictor
from partwise.inference.tiled_engine import on_whole_images
from partwise.inference.tiles.options import Tile, TileOptions
from partwise.report.details import details_of
from partwise.report.explanations import Illustrations
from partwise.report.regions.illustrations import illustrated_map
from partwise.store.onnx.first_format import too_old
from partwise.store.onnx.metadata import Description, open_onnx


class FolderNeededError(InputError, AttributeError):
    """An AttributeError too, so that `hasattr` tells what an exported model can do."""


class ExportedModel(Predictor):
    """Predicts, explains and evaluates as a `Model` does."""

    def __init__(self, path: Path, device: str = "cpu", processes: Peers | None = None) -> None:
        try:
            self._onnx, self._description = open_onnx(_read(path), device, processes)
        except ModelError as error:
            raise ModelError(f"{path}: {error}", kind=error.kind) from error
        illustrate = partial(_illustrated, self._description)
        super().__init__(self._description.postprocessor, illustrate, illustrated_map)

    @property
    def _engine(self) -> Engine:
        return on_whole_images(self._onnx)

    def __repr__(self) -> str:
        model_id = self._postprocessor.model_id
        return f"<partwise.Model {model_id}, as ONNX: {len(self.classes)} classes>"

    def __getattr__(self, name: str) -> NoReturn:
        wanted = "this" if name.startswith("_") else f"`{name}`"
        raise FolderNeededError(
            f"An ONNX file can only predict, explain and evaluate. For {wanted}, give the model's "
            "folder instead.",
            kind="folder_needed",
        )

    @property
    def is_certified(self) -> bool:
        """Whether each prediction has a `certified_radius`."""
        return self._onnx.is_certified

    def evaluate(
        self,
        data: Source,
        *,
        table: TableOptions | None = None,
        skip_bad: bool = False,
        out: str | os.PathLike[str] | None = None,
        force: bool = False,
        tile: Tile | None = None,
        **tiling: Unpack[TileOptions],
    ) -> Metrics:
        """Measure the file on labelled images, with the arguments of `Model.evaluate`."""
        from partwise.inference.answer_table import AnswerTable
        from partwise.inference.evaluation import evaluate

        if (spec := self._description.data) is None:
            raise too_old("be evaluated")
        tiler = self._tiler(tile, tiling)
        answers = None if out is None else AnswerTable(out, tiled=bool(tiler), force=force)
        dataset, _ = spec.open(DataRequest(data, table), self._decision.train_classes)
        return evaluate(
            self._decision,
            self._engine,
            dataset,
            skip_bad=skip_bad,
            warn_of=self._warnings,
            tiler=tiler,
            table=answers,
        )


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        message = f"It can't be read ({error.strerror}). Give the file that `export` wrote."
        raise ModelError(message, kind="not_a_model") from error


def _illustrated(
    description: Description, explanation: Explanation, image: InputImage, outputs: Outputs
) -> Explanation:
    """As for a private model, since the file holds no training crops."""
    parts = zip_longest(description.postprocessor.parts, description.spans)
    previews = {part.id: ComponentPreview(part.id, part.name, span=span) for part, span in parts}
    assert image.display is not None
    details = details_of(explanation, image, outputs, description.value_range)
    pictures = image.display, image.size, previews, Palette.of(description.postprocessor.decision)
    illustrations = Illustrations(*pictures, tuple, outputs.first_heat, details)
    return replace(explanation, _illustrator=illustrations)
