"""What a data set holds, and what is wrong with it, before any training."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from partwise.core.console import track
from partwise.core.errors import ImageError, InputError
from partwise.core.notices import Notice
from partwise.data import checks
from partwise.data.dataset import Dataset
from partwise.data.duplicates import connected, find_copies, first_equal
from partwise.data.large.overview import IN_TILES, slide_shape
from partwise.data.names import TRAIN
from partwise.data.picture import REDUCE_ABOVE, ValueRange
from partwise.data.scanning import Scan
from partwise.data.value_range import choose_range


@dataclass(frozen=True, eq=False)
class Survey:
    """Each array has one entry per image."""

    readable: np.ndarray
    digests: np.ndarray
    """N × 16 bytes: a hash of the decoded picture, or zeros if it is unreadable."""
    clusters: np.ndarray
    """A number shared by copies of one picture and by the images of one group."""
    value_range: tuple[float, float] | None
    """For images deeper than 8 bits, chosen from the training split alone."""
    sizes: Counter[tuple[int, int]]
    """Counts by (width, height)."""
    modes: Counter[str]
    problems: tuple[Notice, ...]
    cameras: np.ndarray
    """Each image's `Camera`, or None if it is unreadable."""
    microns_per_pixel: float | None = None
    """The median of the training images that give one."""


def survey(dataset: Dataset, *, value_range: ValueRange | None = None) -> Survey:
    """Decode every image once and run all checks. `value_range` overrides the chosen range."""
    scan = Scan(dataset.images, reduce_above=IN_TILES if has_slides(dataset) else REDUCE_ABOVE)
    scan.run()
    return survey_from_scan(dataset, scan, value_range)


def survey_from_scan(dataset: Dataset, scan: Scan, value_range: ValueRange | None) -> Survey:
    readable = scan.readable
    deep = scan.is_deep & (dataset.splits == TRAIN)
    value_range = value_range or choose_range(scan.levels[deep])
    copies = find_copies(scan.digests, scan.thumbnails, readable, scan.read)
    problems = (
        *dataset.problems,
        *checks.image_problems(dataset, scan, value_range),
        *checks.class_problems(dataset, readable),
        *checks.copy_problems(dataset, copies),
        *checks.group_problems(dataset),
    )
    clusters = clusters_of(copies.near, dataset.groups)
    scales = scan.microns_per_pixel[(scan.microns_per_pixel > 0) & (dataset.splits == TRAIN)]
    microns = float(np.median(scales)) if len(scales) else None
    found = scan.sizes, scan.modes, problems, scan.cameras, microns
    return Survey(readable, scan.digests, clusters, value_range, *found)


def clusters_of(copies: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """A number shared by the images that have the same number in `copies`, or the same group."""
    rows = np.arange(len(copies))
    links = np.column_stack([rows, first_equal(copies)])
    if groups is not None:
        links = np.vstack([links, np.column_stack([rows, first_equal(groups)])[groups != ""]])
    return connected(len(rows), links)


def has_slides(dataset: Dataset) -> bool:
    """Whether any image can only be read a region at a time."""
    return any(slide_shape(dataset.images.name(row)) for row in range(len(dataset)))


def typical_shape(dataset: Dataset) -> tuple[int, int, int]:
    """The training images' median height and width, and 1 channel only if all are grey."""
    rows = dataset.rows(TRAIN).tolist()
    shapes, example = [], ""
    for row in track(rows, "Reading image sizes", len(rows)):
        try:
            shapes.append(slide_shape(dataset.images.name(row)) or dataset.images.shape(row))
        except ImageError as error:  # The survey reports each of them.
            example = example or f" {error}"
    if not shapes:
        message = f"There are no readable training images in the {dataset.layout}.{example}"
        raise InputError(message, kind="no_training_images")
    heights, widths, channels = np.array(shapes).T
    return round(np.median(heights)), round(np.median(widths)), int(channels.max())
