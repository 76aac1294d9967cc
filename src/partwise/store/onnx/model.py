"""An exported file as a model."""

from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import NoReturn

from partwise.core.errors import InputError, ModelError, missing_extra
from partwise.core.figures import ComponentPreview
from partwise.core.results import Explanation, Metrics
from partwise.data.sources import Source, open_dataset
from partwise.data.sources.options import TableOptions
from partwise.inference.engine import InputImage, Outputs, Peers
from partwise.inference.predictor import Predictor
from partwise.store.onnx.first_format import too_old
from partwise.store.onnx.metadata import Description


class FolderNeededError(InputError, AttributeError):
    """An AttributeError too, so that `hasattr` tells what an exported model can do."""


class ExportedModel(Predictor):
    """Predicts, explains and evaluates as a `Model` does, with neither torch nor transformers."""

    def __init__(self, path: Path, device: str = "cpu", processes: Peers | None = None) -> None:
        try:
            from partwise.inference.onnx_engine import OnnxEngine
        except ImportError as error:
            message = missing_extra("export", "Running an ONNX file")
            raise InputError(message, kind="missing_extra") from error
        try:
            engine = self._onnx = OnnxEngine(_read(path), device, processes)
        except ModelError as error:
            raise ModelError(f"{path}: {error}", kind=error.kind) from error
        description = engine.description
        super().__init__(description.postprocessor, engine, partial(_illustrated, description))

    def __repr__(self) -> str:
        return (
            f"<partwise.Model {self._postprocessor.model_id}, as ONNX: {len(self.classes)} classes>"
        )

    def __getattr__(self, name: str) -> NoReturn:
        raise FolderNeededError(
            f"An ONNX file has no `{name}`: it only predicts, explains and evaluates. "
            "Give the model's folder instead.",
            kind="folder_needed",
        )

    @property
    def is_certified(self) -> bool:
        """Whether each prediction has a `certified_radius`."""
        return "radii" in self._onnx.outputs

    def evaluate(
        self, data: Source, *, table: TableOptions | None = None, skip_bad: bool = False
    ) -> Metrics:
        """Measure the file on labelled images, as `Model.evaluate` does."""
        from partwise.inference.evaluation import evaluate

        if self._onnx.is_first_format:
            raise too_old("be evaluated")
        dataset = open_dataset(data, options=self._postprocessor.table_options(table))
        return evaluate(self._postprocessor, self._engine, dataset, skip_bad=skip_bad)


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
    from partwise.report.explanations import Illustrations

    parts = zip_longest(description.postprocessor.parts, description.spans)
    previews = {part.id: ComponentPreview(part.id, part.name, span=span) for part, span in parts}
    assert image.display is not None
    illustrations = Illustrations(image.display, image.size, previews, tuple, outputs.first_heat)
    return replace(explanation, _illustrator=illustrations)
