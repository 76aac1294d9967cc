"""The rule's outcome in words: what counts, what is put down to chance, and what is in doubt."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from partwise.core.wording import counted, percent


def found_text(labels: Iterable[str], regions: int) -> str:
    return f"Found {_counts(labels) or 'no label in any'} of {counted(regions, 'region')}."


def mixed_text(label: str, alike: int, regions: int, share: float) -> str:
    return (
        "The regions are of several classes, so the whole image has no clear label. The most "
        f"common is “{label}” in {alike:,} of {counted(regions, 'region')} ({percent(share)})."
    )


def discounted_text(labels: Iterable[str]) -> str:
    counts = _counts(labels)
    reason = "a good image this large has such regions by chance"
    return counts and f"Not counted, since {reason}: {counts}."


def doubts_text(handed_over: np.ndarray, suspect: np.ndarray, doubted: np.ndarray) -> str:
    """The arguments have a flag for each region, as in a `Finding`."""
    sentences = []
    if handed_over.any():
        remark = ", which is usual in an image this large"
        if count := (suspect & handed_over).sum():
            remark = f", of which {count:,} may be bad"
        unsure = f"{handed_over.sum():,} of {counted(len(handed_over), 'region')}"
        sentences.append(f"The model is unsure of {unsure}{'' if doubted.any() else remark}.")
    if count := (suspect & ~handed_over).sum():
        verb = "is" if count == 1 else "are"
        sentences.append(f"{counted(count, 'bad region')} {verb} unlike any training image.")
    if (doubted & ~handed_over).any():
        sentences.append("No region is surely good.")
    return " ".join(sentences)


def _counts(labels: Iterable[str]) -> str:
    return ", ".join(f"“{name}” in {count:,}" for name, count in Counter(labels).most_common())
