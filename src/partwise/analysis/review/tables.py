"""The CSV files of labelling: the review to fill in, and the corrections that come back."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from partwise.core.errors import bad_destination
from partwise.core.files import write_atomically
from partwise.core.spreadsheets import defused
from partwise.core.wording import argument
from partwise.data.sources.corrections import full_name, read_table

COLUMNS = ["path", "label", "given", "suggested", "confidence", "reason"]


def write_review(out: Path, rows: Iterable[Sequence[str]], *, force: bool) -> None:
    """Each row has the `COLUMNS`."""
    require_replaceable(out, force=force)
    _write(out, [COLUMNS, *rows])


def require_replaceable(out: Path, *, force: bool) -> None:
    """A table that someone has begun to fill in is never lost."""
    if out.is_dir():
        raise bad_destination(f"{out} is a folder. Give {argument('out')} a file ending in .csv.")
    if out.exists() and not force and not _is_untouched(out):
        raise bad_destination(
            f"{out} exists, and may hold labels. Choose another name, or pass "
            f"{argument('force', True)}."
        )


def write_corrections(path: Path, labels: Mapping[str, str]) -> None:
    _write(path, [COLUMNS[:2], *([full_name(name), label] for name, label in labels.items())])


def read_corrections(path: Path) -> dict[str, str]:
    """Each image's label, by its full path."""
    return {} if _is_untouched(path) else {row.path: row.label for row in read_table(path)}


def _is_untouched(path: Path) -> bool:
    lines = path.read_text("utf-8-sig", "replace").splitlines()
    if not lines or lines[0] not in (",".join(COLUMNS), ",".join(COLUMNS[:2])):
        return False
    width = lines[0].count(",") + 1
    return all(len(row) == width and not row[1] for row in csv.reader(lines[1:]))


def _write(out: Path, rows: Iterable[Sequence[str]]) -> None:
    csv.writer(text := io.StringIO()).writerows(map(defused, row) for row in rows)
    out.parent.mkdir(parents=True, exist_ok=True)
    # Without the byte-order mark, Excel would misread accents and then save them so.
    write_atomically(out, text.getvalue().encode("utf-8-sig"))
