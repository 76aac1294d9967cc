"""CelebA: its images, its list of attributes and, if they are there, its splits and identities."""

import re
from pathlib import Path

from partwise.core.wording import argument, quoted
from partwise.data.dataset import Listing
from partwise.data.images import ListedImages
from partwise.data.names import SPLITS, TRAIN, casefold
from partwise.data.sources.options import TableOptions
from partwise.data.sources.tables.rows import bad_table

ATTRIBUTES = "list_attr_celeba.txt"
PARTITION = "list_eval_partition.txt"
IDENTITIES = "identity_CelebA.txt"
IMAGES = "img_align_celeba"
DEFAULT_LABEL = "Male"  # The iCaps paper's task.


def attribute_list(folder: Path) -> Path | None:
    return _beside(folder, ATTRIBUTES, "Anno")


def list_celeba(path: Path, options: TableOptions) -> Listing:
    """One attribute is the label, and the others become columns."""
    lines = _lines(path)
    if lines and len(lines[0][1]) == 1 and lines[0][1][0].isdigit():
        count = int(lines.pop(0)[1][0])
        if count > len(lines) - 1:
            raise bad_table(
                path, f"it should list {count:,} images, but is cut short. Copy it again."
            )
    if not lines:
        raise bad_table(path, "it is empty. Copy it again.")
    (_, titles), *rows = lines
    for number, cells in rows:
        if len(cells) != len(titles) + 1 or not set(cells[1:]) <= {"1", "-1"}:
            cause = f"line {number} must hold a file name and {len(titles)} values, each 1 or -1."
            raise bad_table(path, f"{cause} Correct it, or copy the file again.")
    wanted = options.label_column or DEFAULT_LABEL
    label = next((title for title in titles if casefold(title) == casefold(wanted)), None)
    if label is None:
        remedy = f"Give {argument('label_column')} one of {quoted(titles, 40)}."
        raise bad_table(path, f"it has no attribute '{wanted}'. {remedy}")

    names = [cells[0] for _, cells in rows]
    columns = {title: [cells[i] for _, cells in rows] for i, title in enumerate(titles, 1)}
    labels = [label if cell == "1" else f"not {label}" for cell in columns.pop(label)]
    root = path.parent.parent if path.parent.name == "Anno" else path.parent
    folder = options.images or _image_folder(root, path)
    return Listing(
        ListedImages([str(folder / name) for name in names]),
        labels,
        _splits(root, names),
        f"CelebA in {root}, labelled by {label}",
        groups=_lookup(_beside(root, IDENTITIES, "Anno"), names),
        columns=columns,
    )


def _splits(root: Path, names: list[str]) -> list[str]:
    path = _beside(root, PARTITION, "Eval")
    cells = _lookup(path, names)
    if path is None or cells is None:
        return [TRAIN] * len(names)
    for name, cell in zip(names, cells, strict=True):
        if cell not in ("0", "1", "2"):
            raise bad_table(path, f"it gives {name} no split of 0, 1 or 2. Copy it again.")
    return [SPLITS[int(cell)] for cell in cells]


def _lookup(path: Path | None, names: list[str]) -> list[str] | None:
    if path is None:
        return None
    values = {cells[0]: cells[-1] for _, cells in _lines(path)}
    return [values.get(name, "") for name in names]


def _beside(root: Path, name: str, subfolder: str) -> Path | None:
    return next((p for p in (root / name, root / subfolder / name) if p.is_file()), None)


def _image_folder(root: Path, attributes: Path) -> Path:
    for folder in (root / IMAGES / IMAGES, root / IMAGES, root / "Img" / IMAGES):
        if folder.is_dir():
            return folder
    cause = f"there is no {IMAGES}/ beside it. Unpack it there, or pass {argument('images')}."
    raise bad_table(attributes, cause)


def _lines(path: Path) -> list[tuple[int, list[str]]]:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    numbered = enumerate(re.split(r"\r\n?|\n", text), 1)
    return [(number, line.split()) for number, line in numbered if line.strip()]
