"""What `export` answers with."""

from dataclasses import dataclass

from partwise.core.results import Result


@dataclass(frozen=True)
class Export(Result):
    """An ONNX file, and its largest differences from the model on the images checked.

    With `int8`, the model's `accuracy` and the file's `int8_accuracy` are measured on
    `scored_images` of the split `scored_on`.
    """

    path: str
    bytes: int
    images_checked: int
    score_difference: float
    contribution_difference: float
    labels_changed: int
    rejections_changed: int = 0
    scored_on: str | None = None
    scored_images: int = 0
    accuracy: float | None = None
    int8_accuracy: float | None = None
