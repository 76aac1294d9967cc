"""Finding the files that a table's paths mean, by one rule for all of its rows.

Paths are read as written, from one base folder. Any other path is matched to the file that shares
most of its end, and that match stands only if it agrees with the rest of the table.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from partwise.core.notices import Notice
from partwise.core.wording import argument, some
from partwise.data.files import is_folder
from partwise.data.images import NotFound
from partwise.data.names import casefold
from partwise.data.sources.tables.places import Match, Places, is_upload


class PathRow(NamedTuple):
    number: int
    path: str
    label: str


def locate(
    table: str, rows: Sequence[PathRow], places: Places, *, is_partial: bool = False
) -> tuple[list[str | NotFound], list[Notice]]:
    """Each row's file, and a warning if one had to be guessed.

    A table that `is_partial`, as corrections are, only adds to images from anywhere. Its rows need
    not start in one folder, and none may lose its image's own folder.
    """
    base = _base_of(rows, places)
    matches = {row: found for row in rows if (found := places.match(base, row.path, row.label))}
    matches = _without_missing_folders(matches, places, is_partial)
    strays = {} if is_partial else _strays(matches, places)
    matches = _without_chance(matches, strays, places, is_partial)
    # cat/1.png and dog/1.png can't both be the one 1.png that was found.
    claims = Counter({row.path: match.files for row, match in matches.items()}.values())

    def file_of(row: PathRow) -> str | NotFound:
        match = matches.get(row)
        if match and len(match.files) == 1 and (claims[match.files] == 1 or match.is_literal):
            return str(match.files[0])
        return _not_found(f"{table}, row {row.number}", row.path, match, places, is_partial)

    files = list(map(file_of, rows))
    has_one_origin = len({match.dropped for match in matches.values() if match.dropped}) == 1

    def is_guess(row: PathRow, match: Match) -> bool:
        if row in strays or (match.is_renamed and not is_upload(row.path)):
            return True
        if not match.dropped:
            return False
        is_plain_move = has_one_origin and not is_partial and places.is_expected(match.start)
        return not (is_plain_move and (match.keeps_folder or places.is_foreign(row.path)))

    for row, file in zip(rows, files, strict=True):
        if isinstance(file, str) and is_guess(row, matches[row]):
            message = (
                f"{table}, row {row.number}: '{row.path}' wasn't found as expected, so {file} is "
                f"used. Other rows may be guessed too. If that is the wrong image, "
                f"{_remedy(is_partial)}"
            )
            return files, [Notice("guessed_paths", message, (table,))]
    return files, []


def _base_of(rows: Sequence[PathRow], places: Places) -> Path:
    """The likeliest base that has more than a few of the images."""
    counts = {}
    for base in places.bases:
        counts[base] = sum(bool(places.at(base, row.path, row.label)) for row in rows)
        if 2 * counts[base] > len(rows):
            break
    return max(counts, key=counts.__getitem__)


def _without_missing_folders(
    matches: dict[PathRow, Match], places: Places, is_partial: bool
) -> dict[PathRow, Match]:
    """If batch1/ is found, then batch2/ is missing, and no folder to drop from a path."""
    origins = {(match.is_absolute, match.dropped) for match in matches.values()}
    needs_folder = is_partial or any(match.keeps_folder for match in matches.values())

    def stands(row: PathRow, match: Match) -> bool:
        shorter = ((match.is_absolute, match.dropped[:end]) for end in range(len(match.dropped)))
        if not origins.isdisjoint(shorter):
            return False
        if match.keeps_folder or not match.dropped:
            return True
        return not needs_folder and (places.is_expected(match.start) or places.is_foreign(row.path))

    return {row: match for row, match in matches.items() if stands(row, match)}


def _strays(matches: dict[PathRow, Match], places: Places) -> dict[PathRow, Match]:
    """The rows that start elsewhere, if the images are in one folder rather than spread out."""
    starts = Counter(match.start for match in matches.values())
    for main, count in starts.most_common(1):
        if places.is_expected(main) or count >= 3 * (len(matches) - count):
            return {row: match for row, match in matches.items() if match.start != main}
    return {}


def _without_chance(
    matches: dict[PathRow, Match], strays: dict[PathRow, Match], places: Places, is_partial: bool
) -> dict[PathRow, Match]:
    """What only one row needs is more likely a namesake than a rule."""
    classes = {casefold(row.label) for row in matches}
    # A row in another class's folder may just have been given a new label.
    elsewhere = [row for row, match in strays.items() if casefold(match.start.name) not in classes]
    renamed = [
        row for row, match in matches.items() if match.is_renamed and not is_upload(row.path)
    ]
    moved = [row for row, match in matches.items() if match.dropped and is_partial]
    lone = {rows[0] for rows in (renamed, elsewhere) if len(rows) == 1 and len(matches) > 2}
    if len(moved) == 1 and matches[moved[0]].start not in places.top.parents:
        lone.add(moved[0])
    return {row: match for row, match in matches.items() if row not in lone}


def _not_found(
    place: str, path: str, match: Match | None, places: Places, is_partial: bool
) -> NotFound:
    tried = str(places.bases[0] / path.replace("\\", "/"))
    if match and len(match.files) > 1:
        cause = f"'{path}' could be {some(list(map(str, match.files)))}. Write its full path."
    elif places.images:
        cause = f"there is no mask '{path}'. Correct the path, or empty the cell."
    else:
        namesakes = list(map(str, places.namesakes(path)))
        hint = "" if is_folder(Path(tried).parent) else " Its folder is missing."
        hint += f" The same name occurs at {some(namesakes)}." if namesakes else ""
        cause = f"there is no image at {tried}.{hint} To use this row, {_remedy(is_partial)}"
    return NotFound(tried, f"{place}: {cause}")


def _remedy(is_partial: bool) -> str:
    option = "" if is_partial else f", or point {argument('images')} at the folder of images"
    return f"correct the path{option}."
