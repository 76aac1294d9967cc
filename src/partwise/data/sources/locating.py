"""From what a table's cell says to the file that it means."""

from collections import defaultdict
from itertools import product
from pathlib import Path

from partwise.data.files import has_image_suffix
from partwise.data.names import fold


class Locator:
    """Forgives backslashes, a missing extension, and another system's case or accent encoding."""

    def __init__(self, table: Path, images: Path | None) -> None:
        beside = [table.parent, table.with_suffix(""), table.parent / "images"]
        self._bases = [images, table.parent] if images else beside
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def first_try(self, cell: str) -> Path:
        return self._bases[0] / cell.replace("\\", "/")

    def matches(self, cell: str, label: str = "") -> list[Path]:
        """The files that the cell may mean: one, unless it is missing or ambiguous."""
        if not (relative := cell.replace("\\", "/")):
            return []
        for subfolder, base in product(["", label] if label else [""], self._bases):
            place = base.joinpath(subfolder, relative)
            if _is_file(place):
                return [place]
            if found := [path for path in self._spellings(place) if _is_file(path)]:
                return found
        return []

    def _spellings(self, path: Path) -> list[Path]:
        """The existing paths that differ from this one only in spelling or by an extension."""
        unknown: list[str] = []
        while path != path.parent and not self._entries(path):
            unknown.append(path.name)
            path = path.parent
        found = [path]
        for name in reversed(unknown):
            found = [entry for near in found for entry in self._entries(near).get(fold(name), [])]
        return found

    def _entries(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._listings:
            try:
                paths = sorted(folder.iterdir())
            except (OSError, ValueError):
                return {}
            entries = self._listings[folder] = defaultdict(list)
            for path in paths:
                entries[fold(path.name)].append(path)
                if has_image_suffix(path.name):
                    entries[fold(path.stem)].append(path)
        return self._listings[folder]


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # A cell of prose is too long for a file name.
        return False
