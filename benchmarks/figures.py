"""Measure tables of docs/reference/results.md, and write them into that page.

    python benchmarks/figures.py DATA TABLE... [--keep DIR]

DATA holds the sets that the page lists under "The data", each with its train/ and test/, and
masks/. The table `speed` needs an otherwise idle machine.
"""

import argparse
import logging
import tempfile
from pathlib import Path

from results import TABLES
from results.lab import Lab

from partwise.backbones.tuned import runtime

PAGE = Path(__file__).parents[1] / "docs/reference/results.md"


def as_markdown(rows):
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, *([str(row.get(column, "")) for column in columns] for row in rows)]
    head, *body = (f"| {' | '.join(cells)} |" for cells in lines)
    return "\n".join([head, "|---" * len(columns) + "|", *body])


def caption(table):
    processor = runtime.core().get_property("CPU", "FULL_DEVICE_NAME").strip()
    precision = "bfloat16" if runtime.has_bfloat16() else "float32"
    return f"`make figures TABLES={table}` ({processor}, {precision})"


def replace_table(page, table, text):
    """The page marks each table's place with two comments."""
    start, end = f"<!--{table}-->", "<!--end-->"
    before, rest = page.split(start)
    return f"{before}{start}\n\n{text}\n\n{rest[rest.index(end) :]}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="+", choices=TABLES, metavar="TABLE", help="%(choices)s")
    parser.add_argument("--keep", type=Path, help="keep the models here, and use those that are")
    options = parser.parse_args()
    logging.getLogger("partwise").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        lab = Lab(options.data.resolve(), (options.keep or Path(scratch)).resolve())
        for table in options.tables:
            rows = []
            for row in TABLES[table](lab):
                print(f"{table}: {row}", flush=True)
                rows.append(row)
            text = f"{as_markdown(rows)}\n\n{caption(table)}"
            PAGE.write_text(replace_table(PAGE.read_text("utf-8"), table, text), "utf-8")


if __name__ == "__main__":
    main()
