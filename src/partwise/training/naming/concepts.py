"""Choosing words for the two ends of each concept, from the images that a model keeps."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL.Image import Image
from torch import Tensor

from partwise.core.naming import as_end
from partwise.core.outputs import Part
from partwise.report.crops import CROPS, cells
from partwise.store.bundle import ModelBundle
from partwise.training.naming.siglip import Siglip
from partwise.training.naming.words import ANY_LOOK, LOOKS, subject_of

END_IMAGES = 6  # from the gallery, at each end
LEAST_AGREEMENT = 0.9  # of the pairs of a high and a low image, in which a word must fit its end
LEAST_DIFFERENCE = 0.01  # between the word's mean cosines at the two ends
CHOICES = 4  # of each end's best words, from which a name that is still free is made


def concept_names(
    bundle: ModelBundle, concepts: Sequence[Part], given: Sequence[str] | None
) -> Iterator[tuple[Part, list[str]]]:
    """For each concept, names such as 'smooth to spotted', the best first. There may be none."""
    siglip, ends = Siglip(), [_ends(bundle, concept) for concept in concepts]
    embedded = siglip.of_images([image for pair in ends for end in pair for image in end])
    subject = subject_of(siglip, embedded)
    words = given or LOOKS.get(subject, ANY_LOOK)
    cosines = embedded @ siglip.of_texts([f"a photo of a {subject}: {word}" for word in words]).T
    cosines -= cosines.mean(
        1, keepdim=True
    )  # A clear picture of the subject fits every word better.
    names = list(map(as_end, words))
    for concept, of_concept in zip(concepts, cosines.chunk(len(concepts)), strict=True):
        low, high = of_concept.chunk(2)
        lows, highs = ([names[at] for at in telling_words(*x)] for x in ((low, high), (high, low)))
        both = [f"{start} to {end}" for end in highs for start in lows]
        yield concept, both or highs or [f"not {word}" for word in lows]


def telling_words(end: Tensor, other: Tensor) -> list[int]:
    """From images × words at two ends, the words that surely fit the first better, best first."""
    differences = end.mean(0) - other.mean(0)
    agreement = (end[:, None] > other).float().mean((0, 1))
    is_sure = (agreement >= LEAST_AGREEMENT) & (differences >= LEAST_DIFFERENCE)
    best = differences.argsort(descending=True)[:CHOICES]
    return best[is_sure[best]].tolist()


def _ends(bundle: ModelBundle, concept: Part) -> tuple[list[Image], list[Image]]:
    """As many images from the low end as from the high end.

    Half of the low ones are of the high end's class, or the words would only tell classes apart.
    """
    if (gallery := bundle.gallery) is None:
        crops = cells(bundle.crops[concept.id])
        return crops[: CROPS // 2], crops[CROPS // 2 :]
    order = gallery.concepts[:, concept.id].argsort()
    count = min(END_IMAGES, len(order) // 2)
    rest, high = order[:-count], order[-count:]
    of_class = rest[gallery.labels[rest] == np.bincount(gallery.labels[high]).argmax()]
    low = list(dict.fromkeys([*of_class[: count // 2], *rest]))[:count]
    return [*map(gallery.image, low)], [*map(gallery.image, high)]
