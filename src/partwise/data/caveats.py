"""A data set's problems as the warnings that stay with a model or an audit."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from partwise.core.results import Caveat
from partwise.core.wording import counted, some
from partwise.data.dataset import Dataset
from partwise.data.problems import Problem
from partwise.data.surveying import Survey

# These name classes and counts only, so a private model may keep their words.
WITHOUT_NAMES = ("imbalance", "tiny_class", "merged_spellings")


class Skipped(NamedTuple):
    """The unreadable images of one class in one split."""

    label: str
    split: str
    images: int
    of: int

    def __str__(self) -> str:
        return f"{self.images:,} of the {counted(self.of, f'{self.split} image')} of '{self.label}'"


def skipped_images(dataset: Dataset, survey: Survey) -> list[Skipped]:
    """The largest share first."""
    cells = list(
        zip(map(dataset.label_of, range(len(dataset))), dataset.splits.tolist(), strict=True)
    )
    totals = Counter(cells)
    lost = Counter(cell for cell, read in zip(cells, survey.readable, strict=True) if not read)
    found = (
        Skipped(label, split, images, totals[label, split])
        for (label, split), images in lost.items()
    )
    return sorted(found, key=lambda one: -one.images / one.of)


def data_caveats(dataset: Dataset, survey: Survey, *, private: bool = False) -> Iterator[Caveat]:
    """One for each kind of problem. If `private`, they name no file, column or group."""
    if skipped := skipped_images(dataset, survey):
        message = f"Unreadable files were left out: {some(list(map(str, skipped)), 4)}."
        yield Caveat("unreadable", message)
    for kind, (first, *rest) in _by_kind(one for one in survey.problems if not one.fatal).items():
        if private and kind not in WITHOUT_NAMES:
            found = counted(1 + len(rest), "problem")
            yield Caveat(kind, f"The data have {found} of kind '{kind}'; `check` lists all.")
        else:
            more = f" {len(rest):,} more of this kind; `check` lists all." if rest else ""
            yield Caveat(kind, first + more)


def _by_kind(problems: Iterable[Problem]) -> dict[str, list[str]]:
    messages = defaultdict(list)
    for problem in problems:
        messages[problem.kind].append(problem.message)
    return messages
