"""The words from which names are suggested."""

import os
from collections.abc import Iterable
from pathlib import Path

from torch import Tensor

from partwise.core.errors import bad_edit
from partwise.core.naming import LONGEST_NAME, is_valid_name
from partwise.training.naming.siglip import Siglip

Words = str | os.PathLike[str] | Iterable[str]  # a file with one on each line, or the words

MOST_WORDS = 1000

_MAMMAL = "head, ear, eye, muzzle, neck, chest, back, belly, leg, paw, tail"
_SURFACE = "scratch, crack, dent, hole, stain, rust, chip, burr, edge, smooth surface"
# The subject goes into each prompt: without it, a bird's wing is as likely to be called a leaf.
_BY_SUBJECT = {
    "bird": "head, beak, throat, breast, belly, back, wing, tail, legs",
    "cat": _MAMMAL,
    "dog": _MAMMAL,
    "mammal": f"{_MAMMAL}, horn, hoof, mane",
    "reptile or amphibian": "head, eye, mouth, neck, back, belly, shell, leg, foot, tail",
    "fish": "head, eye, mouth, gill, flank, belly, dorsal fin, pectoral fin, tail fin",
    "insect": "head, antenna, eye, thorax, abdomen, forewing, hindwing, wing edge, leg",
    "flower": "petal, centre, stamen, bud, sepal, stem, leaf",
    "leaf": "tip, edge, vein, stalk, brown spot, yellow patch, hole, mould",
    "mushroom": "cap, rim, gills, stem, ring, base",
    "human face": "hair, forehead, eye, eyebrow, nose, cheek, mouth, chin, ear, neck",
    "car": "wheel, headlight, grille, bumper, bonnet, windscreen, roof, door, rear light",
    "aircraft": "nose, cockpit, fuselage, wing, engine, tail, landing gear",
    "stained tissue section": "crowded nuclei, glands, fibres, fat cells, lymphocytes, debris",
    "blood cell under a microscope": "dark spot, ring, nucleus, membrane, clear cytoplasm",
    "metal part": f"{_SURFACE}, thread, head, tip",
    "tile": _SURFACE,
    "circuit board": "track, pad, gap, bridge, spur, pinhole, solder, chip",
    "fabric": "hole, knot, loose thread, stain, crease, seam, weave",
    "satellite image": "field, forest, road, river, water, roofs, bare soil, grass",
}
VOCABULARY = {subject: words.split(", ") for subject, words in _BY_SUBJECT.items()}

# A concept is a scale, so its ends are named by how a subject looks, and not by its parts.
_COLOURS = ["black", "white", "grey", "brown", "red", "orange", "yellow", "green", "blue"]
_COAT = (
    "black fur, white fur, grey fur, brown fur, ginger fur, cream fur, spotted fur, striped fur, "
    "long fur, short fur, pointed ears, floppy ears, flat face, long muzzle, young"
)
_LOOKS_BY_SUBJECT = {
    "bird": ", ".join(f"{colour} feathers" for colour in _COLOURS)
    + ", streaked feathers, long beak, hooked beak, long neck, long tail, crest, swimming, flying",
    "cat": _COAT,
    "dog": _COAT,
    "mammal": _COAT,
    "leaf": (
        "healthy, dark green, pale green, yellowed, orange spots, yellow spots, brown spot, "
        "black lesion, dry patch, holes, curled, torn edge, wavy edge"
    ),
    "human face": (
        "beard, moustache, stubble, clean-shaven, lipstick, heavy make-up, no make-up, earrings, "
        "necklace, necktie, glasses, hat, blond hair, black hair, brown hair, grey hair, bald, "
        "long hair, short hair, wavy hair, fringe, smiling, serious, young, old"
    ),
    "stained tissue section": "dense, loose, crowded nuclei, glands, fibres, fat cells, debris",
    "blood cell under a microscope": "clear, one dark spot, many dark spots, ring, round, ragged",
    "metal part": "clean, scratched, cracked, dented, stained, rusty",
    "tile": "clean, scratched, cracked, chipped, stained",
    "satellite image": "fields, forest, roads, river, open water, houses, factories, bare soil",
}
LOOKS = {subject: words.split(", ") for subject, words in _LOOKS_BY_SUBJECT.items()}
ANY_LOOK = [*_COLOURS, "plain", "spotted", "striped", "smooth", "rough"]


def subject_of(siglip: Siglip, images: Tensor) -> str:
    """The one that best fits these embedded images."""
    fits = siglip.of_texts([f"a photo of a {subject}" for subject in VOCABULARY]) @ images.mean(0)
    return list(VOCABULARY)[int(fits.argmax())]


def read_words(words: Words) -> list[str]:
    """Each once, without blank lines."""
    if isinstance(words, str | os.PathLike):
        try:
            words = Path(words).expanduser().read_text("utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            message = f"Can't read the words in {words}, which must be UTF-8 text ({error})."
            raise bad_edit(message) from error
    found = list(dict.fromkeys(filter(None, (" ".join(str(word).split()) for word in words))))
    if not 2 <= len(found) <= MOST_WORDS:
        raise bad_edit(f"Give 2 to {MOST_WORDS:,} words, one on each line, not {len(found):,}.")
    for word in found:
        if not is_valid_name(word):
            raise bad_edit(
                f"A word is plain text of at most {LONGEST_NAME} characters: {word!r:.100}"
            )
    return found
