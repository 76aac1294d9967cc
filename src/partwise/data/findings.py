"""`partwise.check`: what a data set holds and what is wrong with it, before any training."""

from dataclasses import dataclass

from partwise.core.notices import Notice
from partwise.core.results import Result
from partwise.data.names import SPLITS
from partwise.data.sources import Source
from partwise.data.sources.options import TableOptions, table_options
from partwise.data.spec import DataRequest, DataSpec
from partwise.data.surveying import survey


@dataclass(frozen=True)
class Findings(Result):
    """`classes` and `splits` count the readable images; `sizes` are width x height."""

    layout: str
    images: int
    classes: dict[str, int]
    splits: dict[str, dict[str, int]]
    sizes: dict[str, int]
    modes: dict[str, int]
    value_range: tuple[float, float] | None
    problems: tuple[Notice, ...]


def check(
    data: Source,
    *,
    test: "Source | None" = None,
    table: TableOptions | None = None,
    value_range: tuple[float, float] | None = None,
    normal: str | None = None,
    multi_label: bool = False,
) -> Findings:
    """Decode every image, and run the checks that `train` runs.

    Args:
        data: Labelled images, in any form that `train` takes.
        test: Test images, if `data` has none.
        table: How to read a table of labels.
        value_range: Black and white in images deeper than 8 bits.
        normal: The class of good parts, which may be the only one.
        multi_label: An image may have any number of labels.
    """
    table = table_options(table, multi_label=multi_label)
    dataset, _ = DataSpec().open(
        DataRequest(data, table, test=test, normal=normal, needs_marks=True)
    )
    found = survey(dataset, value_range=value_range)

    def counts(split: str | None) -> dict[str, int]:
        chosen = found.readable & (split is None or dataset.splits == split)
        return dict(zip(dataset.classes, dataset.counts(chosen).tolist(), strict=True))

    return Findings(
        layout=dataset.layout,
        images=int(found.readable.sum()),
        classes=counts(None),
        splits={split: counts(split) for split in SPLITS if split in dataset.splits},
        sizes={f"{width}x{height}": count for (width, height), count in found.sizes.most_common()},
        modes=dict(found.modes.most_common()),
        value_range=found.value_range,
        problems=found.problems,
    )
