"""The table that `evaluate` writes: each image's label beside the model's answer."""

import csv
import io
import os
from pathlib import Path

from partwise.core.console import log
from partwise.core.errors import bad_destination
from partwise.core.files import write_atomically
from partwise.core.results import Failure, Prediction
from partwise.core.spreadsheets import cell
from partwise.core.wording import argument

# None is called `label`, so that `train` never takes this table for the data's own.
COLUMNS = (
    *("path", "given", "predicted", "correct", "confidence"),
    *("rejected", "reject_reason", "decision", "error"),
)
TILED_COLUMNS = ("regions", "p_value", "summary")


class AnswerTable:
    """It replaces an earlier table of its kind, and any other file only with `force`."""

    def __init__(self, out: str | os.PathLike[str], *, tiled: bool, force: bool) -> None:
        self._out, self._text = Path(out), io.StringIO()
        if self._out.is_dir() or self._out.suffix.lower() != ".csv":
            raise bad_destination(f"Give {argument('out')} a file ending in .csv, not {out}.")
        if self._out.exists() and not force:
            with self._out.open(encoding="utf-8-sig", errors="replace") as file:
                if not file.readline().startswith(",".join(COLUMNS)):
                    raise bad_destination(
                        f"{out} exists, and `evaluate` didn't write it. Choose another name, or "
                        f"pass {argument('force', True)} to replace it."
                    )
        self._columns = (*COLUMNS, *TILED_COLUMNS * tiled)
        self._writer = csv.writer(self._text)
        self._writer.writerow(self._columns)

    def add(self, result: Prediction | Failure, given: str, **more: object) -> None:
        row = vars(result) | more | {"given": given}
        if isinstance(result, Failure):
            row["error"] = result.error.message
        else:
            row["predicted"] = result.label
        self._writer.writerow(cell(row.get(column)) for column in self._columns)

    def write(self) -> None:
        self._out.parent.mkdir(parents=True, exist_ok=True)
        # Without the byte-order mark, Excel would misread accents.
        write_atomically(self._out, self._text.getvalue().encode("utf-8-sig", "backslashreplace"))
        log.info("Wrote %s", self._out)
