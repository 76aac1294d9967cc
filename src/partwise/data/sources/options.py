"""What the user may say about labelled images, where their layout doesn't."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

from partwise.core.errors import InputError, bad_setting
from partwise.core.wording import argument, quoted

LabelsFrom = Literal["folders", "subfolders", "names", "annotations"]
UNGROUPED = (
    "An image without a group counts as unrelated to all others. If it isn't, the score may be "
    "too optimistic, so give it its group."
)
KINDS_READ = "Export the labels as a CSV table, or as COCO JSON, Pascal VOC, YOLO or CVAT XML."


@dataclass(frozen=True)
class TableOptions:
    """How to read a table of paths and labels, or a folder that can be read in several ways.

    A model remembers the options that it was trained with. An empty text unsets one of those.

    Args:
        images: The folder that a table's paths start from.
        path_column: The column of paths, by its title or its number from 1.
        label_column: The column of labels, likewise.
        group_pattern: A regular expression that finds the group in each file's name.
        encoding: A text table's encoding, unless it is UTF-8, UTF-16 or Windows-1252.
        labels_from: What names the classes in a folder: its `folders`, their `subfolders`,
            the files' `names` or its `annotations`. By default the evidence decides.
        multi_label: An image may have any number of labels. `train` and a model set this.
        masks: A column of masks, or the path of annotations. `train` and a model set this too.
    """

    images: Path | None = None
    path_column: str | None = None
    label_column: str | None = None
    group_pattern: str | None = None
    encoding: str | None = None
    labels_from: LabelsFrom | None = None
    multi_label: bool = False
    masks: str | None = None

    def __post_init__(self) -> None:
        if self.labels_from not in (None, "", *get_args(LabelsFrom)):
            remedy = f"Give one of {quoted(get_args(LabelsFrom))}."
            raise bad_setting(f"{argument('labels_from')} is '{self.labels_from}'. {remedy}")
        try:
            b"\0\0\0\0".decode(self.encoding or "utf-8", "replace")
        except (LookupError, ValueError) as error:
            raise bad_setting(
                f"{argument('encoding')} '{self.encoding}' isn't a text encoding. "
                "Give one such as cp1251, cp1250, shift_jis or gbk."
            ) from error

    def image_folder(self) -> Path | None:
        if self.images and not Path(self.images).expanduser().is_dir():
            message = f"{argument('images')} {self.images} isn't a folder."
            raise InputError(message, kind="not_found")
        return Path(self.images).expanduser() if self.images else None


def table_options(given: TableOptions | None, *, multi_label: bool) -> TableOptions:
    options = given or TableOptions()
    return replace(options, multi_label=True) if multi_label else options
