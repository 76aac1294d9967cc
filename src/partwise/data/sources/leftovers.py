"""Counting what a data folder holds beyond the images that were listed."""

from collections.abc import Collection
from pathlib import Path

from partwise.core.notices import Notice
from partwise.core.wording import counted, some
from partwise.data.dataset import Listing
from partwise.data.files import absolute, describe_skipped
from partwise.data.sources.outline import Outline


def left_out(listing: Listing, outline: Outline, tables: Collection[Path]) -> list[Notice]:
    """Whatever went neither into the listing nor into a warning, and isn't one of `tables`."""
    top, aside = outline.wrappers[0], outline.aside
    used = {*listing.names(), *(path for problem in listing.problems for path in problem.paths)}
    unlabelled, skipped = list[str](), list[Path]()
    for folder in top.walk(skip=aside.__contains__):
        unlabelled += [name for name in map(str, folder.images) if name not in used]
        skipped += [path for path in folder.others if path not in tables]
    if unlabelled:  # A table may spell the same path another way.
        used = {str(absolute(name)) for name in used}
        unlabelled = [name for name in unlabelled if str(absolute(name)) not in used]
    problems = []
    if unlabelled:
        homes = dict.fromkeys(str(Path(name).parent) for name in unlabelled)
        message = (
            f"Left out {counted(len(unlabelled), 'image')} in {some(homes)}, unsorted: in no class "
            f"folder and no table of labels ({some([Path(name).name for name in unlabelled])})."
        )
        problems.append(Notice("unlabelled", message, tuple(unlabelled)))
    if paths := tuple(map(str, skipped)):
        problems.append(Notice("not_images", describe_skipped(skipped), paths, severity="minor"))
    # MVTec's ground_truth/ is part of its layout, and the layout's description names it.
    unread = [f for f in aside if f.path not in {table.parent for table in tables}]
    if paths := tuple(str(folder.path) for folder in unread if folder.name != "ground_truth"):
        message = f"Left out {counted(len(paths), 'folder')} beside the data: {some(paths)}."
        problems.append(Notice("ignored_folder", message, paths))
    return problems
