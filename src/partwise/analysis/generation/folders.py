"""Drawn images as class folders."""

import re
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from partwise.core.errors import bad_destination
from partwise.core.files import move, partial_beside
from partwise.core.results import Generated
from partwise.core.wording import argument
from partwise.data.names import casefold

LONGEST_FOLDER_NAME = 60
_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]|^[. ]|[. ]$|^__')
_DEVICE_NAMES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def write_class_folders(
    images: Iterable[Generated], classes: Sequence[str], out: Path
) -> list[Generated]:
    """Fill a new folder, which appears whole or not at all. The results gain paths."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise bad_destination(f"{out} already exists. Give {argument('out')} a new folder.")
    folders, written = folder_names(classes), []
    with partial_beside(out.resolve()) as partial:
        partial.mkdir(parents=True)
        for number, one in enumerate(images, 1):
            name = Path(folders[one.label], f"generated-{number:05}.png")
            (partial / name).parent.mkdir(exist_ok=True)
            assert one.image is not None
            one.image.save(partial / name)
            written.append(Generated(str(out / name), one.label, one.read_as, one.concepts, None))
        if out.exists():
            for folder in partial.iterdir():  # It may be the working directory, so it must stay.
                move(folder, out / folder.name)
        else:
            move(partial, out)
    return written


def folder_names(classes: Sequence[str]) -> dict[str, str]:
    """Each class's own name, unless some system would refuse it or take it for a path."""
    names: dict[str, str] = {}
    for name in classes:
        safe = _UNSAFE.sub("-", name[:LONGEST_FOLDER_NAME]) or "-"
        if _DEVICE_NAMES.fullmatch(safe):
            safe = f"-{safe}"
        taken = set(map(casefold, names.values()))
        choices = (safe if turn == 1 else f"{safe}-{turn}" for turn in count(1))
        names[name] = next(choice for choice in choices if casefold(choice) not in taken)
    return names
