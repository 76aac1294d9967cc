"""`partwise.check`: what a data set holds and what is wrong with it, before any training."""

import os
from collections import Counter
from dataclasses import dataclass

import numpy as np

from partwise.core.notices import Notice
from partwise.core.results import Result
from partwise.data.names import SPLITS
from partwise.data.sources import Source
from partwise.data.sources.options import TableOptions, table_options
from partwise.data.spec import DataRequest, DataSpec
from partwise.data.surveying import survey


@dataclass(frozen=True)
class Findings(Result):
    """What `check` found in a data set.

    Attributes:
        layout: How the images and their labels are arranged, in words.
        images: The number of readable images.
        classes: The number of readable images in each class.
        splits: The same for each split, such as `train` and `test`.
        sizes: The number of images of each size, as width x height.
        modes: The number of images of each colour mode.
        value_range: The values taken as black and white, in images of more than 8 bits.
        problems: The warnings, and the errors that would stop training.
        marked: How many of each class's images have a mask or box, if any has.
        groups: The number of images of each patient, part or other group, if the data name any.
    """

    layout: str
    images: int
    classes: dict[str, int]
    splits: dict[str, dict[str, int]]
    sizes: dict[str, int]
    modes: dict[str, int]
    value_range: tuple[float, float] | None
    problems: tuple[Notice, ...]
    marked: dict[str, int] | None = None
    groups: dict[str, int] | None = None


def check(
    data: Source,
    *,
    test: "Source | None" = None,
    table: TableOptions | None = None,
    value_range: tuple[float, float] | None = None,
    normal: str | None = None,
    multi_label: bool = False,
    masks: str | os.PathLike[str] | None = None,
) -> Findings:
    """Decode every image and run the checks that `train` runs, without training.

    Args:
        data: Labelled images, in any form that `train` takes.
        test: Test images, if `data` has none.
        table: How to read a table of labels.
        value_range: The values of black and white, in images of more than 8 bits.
        normal: The class of good parts, which may be the only class.
        multi_label: An image may have any number of labels.
        masks: Masks or boxes that show where each image's class is, as in `train`.

    Returns:
        What the data hold, and their problems.
    """
    table = table_options(table, multi_label=multi_label)
    request = DataRequest(data, table, test=test, normal=normal, masks=masks, needs_marks=True)
    dataset, _ = DataSpec().open(request)
    found = survey(dataset, value_range=value_range)

    def counts(among: np.ndarray) -> dict[str, int]:
        chosen = found.readable & among
        if (kinds := dataset.kinds) is None:
            return dict(zip(dataset.classes, dataset.counts(chosen).tolist(), strict=True))
        # By the user's own names, and not as `unusual`.
        names = dict.fromkeys([*dataset.train_classes, *sorted(set(kinds.tolist()))])
        return {name: int((kinds[chosen] == name).sum()) for name in names}

    return Findings(
        layout=dataset.layout,
        images=int(found.readable.sum()),
        classes=counts(found.readable),
        splits={
            split: counts(dataset.splits == split) for split in SPLITS if split in dataset.splits
        },
        sizes={f"{width}x{height}": count for (width, height), count in found.sizes.most_common()},
        modes=dict(found.modes.most_common()),
        value_range=found.value_range,
        problems=found.problems,
        marked=counts(np.array(list(map(bool, dataset.marks)))) if dataset.marks else None,
        groups=None
        if dataset.groups is None
        else dict(Counter(filter(None, dataset.groups.tolist()))),
    )
