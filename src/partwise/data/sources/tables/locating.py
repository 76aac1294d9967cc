"""Finding the files that a table's paths mean, by one rule for all of its rows.

A rule drops the same number of folders from the front of every path, and says in which folders
the rest may start. A row that it doesn't explain is missing, even if another file has its name.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from partwise.core.notices import Notice
from partwise.core.wording import argument, some
from partwise.data.files import absolute
from partwise.data.images import NotFound
from partwise.data.names import casefold
from partwise.data.sources.tables.places import Places, is_upload, parts_of

Candidates = dict[Path, list[Path]]
"""The files that a row may mean, by the folder in which its path would start."""


class PathRow(NamedTuple):
    number: int
    path: str
    label: str


class _Rule(NamedTuple):
    candidates: list[Candidates]
    changes_paths: bool = False
    is_doubtful: bool = False

    @property
    def found(self) -> int:
        return sum(map(bool, self.candidates))


def locate(
    table: str, rows: Sequence[PathRow], places: Places, *, is_partial: bool = False
) -> tuple[list[str | NotFound], list[Notice]]:
    """Each row's file, and a warning if the rule that found them may be wrong.

    A table that `is_partial`, as corrections are, picks a few images from anywhere. Its rows need
    not start in one folder, and a name alone never stands in for a path.
    """
    rule = _choose_rule(rows, places, is_partial)
    matches = [list(dict.fromkeys(chain(*found.values()))) for found in rule.candidates]
    pairs = {
        row.path: files[0] for row, files in zip(rows, matches, strict=True) if len(files) == 1
    }
    # cat/1.png and dog/1.png can't both be the one 1.png that was found.
    claims = Counter(pairs.values() if rule.changes_paths else ())
    located = [
        str(files[0])
        if len(files) == 1 and claims[files[0]] < 2
        else _not_found(f"{table}, row {row.number}", row.path, files, places, is_partial)
        for row, files in zip(rows, matches, strict=True)
    ]
    if not (rule.is_doubtful and pairs):
        return located, []
    example = max(pairs, key=lambda path: parts_of(path)[-1] != pairs[path].name)
    message = (
        f"{table}: '{example}' leads nowhere, so it is read as {pairs[example]}, and the other "
        f"paths likewise. If those are other images, {_remedy(is_partial)}"
    )
    return located, [Notice("guessed_paths", message, (table,))]


def _choose_rule(rows: Sequence[PathRow], places: Places, is_partial: bool) -> _Rule:
    for base in places.bases:
        if all(places.at(base, row.path, row.label) for row in rows):
            return _Rule([{base: places.at(base, row.path, row.label)} for row in rows])
    exact, renamed = (_dropping_least(rows, places, is_partial, flag) for flag in (False, True))
    # One row that finds a similar name is no sign that an upload changed the names.
    chance = bool(exact.found) and not any(is_upload(row.path) for row in rows)
    return renamed if renamed.found > exact.found + chance else exact


def _dropping_least(
    rows: Sequence[PathRow], places: Places, is_partial: bool, is_renamed: bool
) -> _Rule:
    """If one row's folders are there, the others' aren't to be dropped: they are missing."""
    classes, depths = {casefold(r.label) for r in rows}, [len(parts_of(r.path)) for r in rows]
    for dropped in range(max(min(depths) - 1, 1) if is_partial else max(depths)):
        if any(found := [_candidates(r, places, classes, dropped, is_renamed) for r in rows]):
            break
    bases = list(map(absolute, places.bases))
    rule = _Rule(found if is_partial else _in_use(found, bases), bool(dropped or is_renamed))
    if not (rule.changes_paths and rule.found):
        return rule
    top = absolute(places.tree.path) if places.tree else bases[0]
    starts = set(chain(*rule.candidates))
    keeps_data_folder = starts <= set(top.parents)
    is_expected = not dropped or starts <= {*bases, *top.parents}
    are_foreign = all(_is_foreign(row.path, bases[0], top) for row in rows)
    # A path within the data, through a missing batch2/, never leads into batch1/ instead.
    is_chance = rule.found == 1 and (is_partial or len(rows) > 1)
    if dropped and not keeps_data_folder and (is_chance or not (is_expected or are_foreign)):
        return _Rule([{}] * len(rows))
    return rule._replace(is_doubtful=is_partial or not (is_expected and are_foreign))


def _candidates(
    row: PathRow, places: Places, classes: set[str], dropped: int, is_renamed: bool
) -> Candidates:
    *folders, name = parts_of(row.path)
    kept, found = folders[dropped:], Candidates()
    in_class = places.search([row.label, *kept], name, is_renamed=is_renamed)
    for file in in_class or places.search(kept, name, is_renamed=is_renamed):
        start = absolute(file).parents[len(kept)]
        is_class_folder = casefold(start.name) in classes  # Those side by side are one place.
        found.setdefault(start.parent if is_class_folder else start, []).append(file)
    direct = {absolute(base): places.at(base, row.path, row.label) for base in places.bases}
    return found | {start: files for start, files in direct.items() if files}


def _in_use(rows: list[Candidates], bases: list[Path]) -> list[Candidates]:
    """The images may be spread over folders, but a folder of copies or a stray file is no part."""
    votes = Counter(chain(*rows))
    main = max([*bases, *votes], key=votes.__getitem__)
    rest = Counter(start for row in rows if main not in row for start in row)
    fewest = 2 if votes[main] > max(rest.total(), 2) else 1
    others = {start for start, count in rest.items() if fewest <= count == votes[start]}

    def in_use(row: Candidates) -> Candidates:
        if main not in row:
            return {start: files for start, files in row.items() if start in others}
        return {main: row[main]} if main in bases else row

    return list(map(in_use, rows))


def _is_foreign(path: str, base: Path, top: Path) -> bool:
    """Whether it is a web address, or leads outside the data."""
    path = path.replace("\\", "/")
    return path.partition("/")[0].endswith(":") or not absolute(base / path).is_relative_to(top)


def _not_found(
    place: str, path: str, files: list[Path], places: Places, is_partial: bool
) -> NotFound:
    tried = str(places.bases[0] / path.replace("\\", "/"))
    if len(files) > 1:
        cause = f"'{path}' could be {some(list(map(str, files)))}. Write its full path."
    elif places.images:
        cause = f"there is no mask '{path}'. Correct the path, or empty the cell."
    else:
        namesakes = list(map(str, places.namesakes(path)))
        hint = f" Only its name matches {some(namesakes)}." if namesakes else ""
        cause = f"there is no image at {tried}.{hint} To use this row, {_remedy(is_partial)}"
    return NotFound(tried, f"{place}: {cause}")


def _remedy(is_partial: bool) -> str:
    option = "" if is_partial else f", or name the folder of images with {argument('images')}"
    return f"correct the path{option}."
