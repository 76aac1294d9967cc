"""A review as a CSV file, to fill in."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from partwise.core.errors import bad_destination
from partwise.core.files import write_atomically
from partwise.core.spreadsheets import defused
from partwise.core.wording import argument

COLUMNS = ["path", "label", "given", "suggested", "confidence", "reason"]


def write_review(out: Path, rows: Iterable[Sequence[str]], *, force: bool) -> None:
    """Each row has the `COLUMNS`."""
    require_replaceable(out, force=force)
    csv.writer(text := io.StringIO()).writerows(map(defused, row) for row in (COLUMNS, *rows))
    out.parent.mkdir(parents=True, exist_ok=True)
    # Without the byte-order mark, Excel would misread accents and then save them so.
    write_atomically(out, text.getvalue().encode("utf-8-sig"))


def require_replaceable(out: Path, *, force: bool) -> None:
    """A table that someone has begun to fill in is never lost."""
    if out.is_dir():
        raise bad_destination(f"{out} is a folder. Give {argument('out')} a file ending in .csv.")
    if out.exists() and not force and not _is_untouched(out):
        raise bad_destination(
            f"{out} exists, and may hold labels. Choose another name, or pass "
            f"{argument('force', True)}."
        )


def _is_untouched(path: Path) -> bool:
    lines = path.read_text("utf-8-sig", "replace").splitlines()
    if not lines or lines[0] != ",".join(COLUMNS):
        return False
    return all(len(row) == len(COLUMNS) and not row[1] for row in csv.reader(lines[1:]))
