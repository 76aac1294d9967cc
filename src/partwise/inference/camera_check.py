"""Warnings about images that weren't taken or saved as the training images were."""

from collections.abc import Iterable
from math import prod, sqrt

from partwise.core.console import log
from partwise.core.notices import Notice
from partwise.core.wording import argument
from partwise.data.camera import Camera, CameraChange
from partwise.inference.postprocessor import Postprocessor

# An image is oversize if the root of its area exceeds both multiples of the training images'.
TIMES_TYPICAL, TIMES_LARGEST = 3, 1.5

ADVICE = {
    "other_shape": "The model stretches it to fit, borders included, so the answer may be wrong. "
    "Crop it to show what the training images show, or train on images of this shape.",
    "other_size": "That alters fine detail, and can change a borderline answer. Use the training "
    "images' size, or add images like this one to training.",
    "other_compression": "That may alter fine detail, and change a borderline answer. Don't "
    "convert the file. If a setting of the camera or scanner changed, change it back. Otherwise "
    "add images like this one to training.",
    "other_colour": "The model is sensitive to colour, so the answer may be wrong. Use the "
    "training images' colour mode, or add images like this one to training.",
}


class CameraCheck:
    """Each answer carries its notices. Each kind is logged once, since a camera's frames agree."""

    def __init__(self, model: Postprocessor) -> None:
        self._usual, self._size = model.cameras, model.training_size
        self._logged: set[str] = set()

    def of_image(self, path: str | None, camera: Camera) -> tuple[Notice, ...]:
        changes = {x.kind: x for x in self._usual.changes(camera)} if self._usual else {}
        if (oversize := self._oversize(path, camera.size)) is None:
            return self._log(_notices(path, changes.values()))
        # Their advice to crop or resize would contradict that to tile.
        changes.pop("other_size", None)
        if shape := changes.pop("other_shape", None):
            oversize += f" It is also {shape.now}, but every training image was {shape.before}."
        return self._log([Notice("oversize", oversize), *_notices(path, changes.values())])

    def of_regions(self, path: str | None, camera: Camera) -> tuple[Notice, ...]:
        """For an image that is answered tile by tile, and so may have any shape and size."""
        return self._log(
            _notices(path, self._usual.changes_in_tiles(camera) if self._usual else ())
        )

    def _log(self, notices: list[Notice]) -> tuple[Notice, ...]:
        for notice in notices:
            if notice.kind not in self._logged:
                self._logged.add(notice.kind)
                log.warning("%s", notice.message)
        return tuple(notices)

    def _oversize(self, path: str | None, size: tuple[int, int]) -> str | None:
        if self._size is None:
            return None
        side, typical = sqrt(prod(size)), self._size.typical
        if side < max(TIMES_TYPICAL * typical, TIMES_LARGEST * self._size.largest):
            return None
        effect = (
            "A larger image has more places that can look odd, so false alarms are likelier. Crop "
            "it, or train on images of this size."
            if self._usual and self._usual.is_tiled
            else "The model shrinks it to fit, so small details may be lost. That is fine if it is "
            "the same kind of picture at a higher resolution. If it covers a larger area, pass "
            f"{argument('tile', True)}."
        )
        return (
            f"{path or 'The image'} is {size[0]:,} pixels wide and {size[1]:,} high, "
            f"about {side / typical:.0f} times as large across as the training images. {effect}"
        )


def _notices(path: str | None, changes: Iterable[CameraChange]) -> list[Notice]:
    name = path or "The image"
    return [
        Notice(kind, f"{name} is {now}, but every training image was {before}. {ADVICE[kind]}")
        for kind, now, before in changes
    ]
