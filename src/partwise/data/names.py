"""How the names of classes, splits and files are compared and ordered."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from partwise.core.errors import InputError
from partwise.core.wording import some

TRAIN, VALIDATION, TEST = SPLITS = ("train", "validation", "test")

PLAIN_NORMAL_NAMES = ("good", "ok", "normal")
_NORMAL_NAME = re.compile(
    "|".join(PLAIN_NORMAL_NAMES) + "|pass|benign|healthy|uninfected|negative|intact"
    "|(no|non|not)[ _-]?(defect|crack|tumou?r|cancer)(s|ed|ive|ous)?|defect[ _-]?free"
)
_NOTHING_NAME = re.compile(
    r"empty|blank|background|none|nothing|absent|clean|free"
    r"|(good|ok|normal|healthy) (part|piece|sample|cell|leaf|tissue)s?"
)

# Soft hyphens, spaces of no width and marks of direction, which come along with pasted text.
_INVISIBLE = dict.fromkeys(map(ord, "\xad\u200b\u200e\u200f\u202a\u202b\u202c\u2060\ufeff"))

_SPLIT_SPELLINGS = {split: split for split in SPLITS}
_SPLIT_SPELLINGS |= {"training": TRAIN, "val": VALIDATION, "valid": VALIDATION, "testing": TEST}


def casefold(name: str) -> str:
    """One form for all spellings that differ only in case, in Unicode composition or in spaces."""
    folded = unicodedata.normalize("NFD", name).casefold().translate(_INVISIBLE)
    return " ".join(unicodedata.normalize("NFC", folded).split())


def lookalikes(names: Iterable[str]) -> list[list[str]]:
    """The sets of names that a reader would take for one, such as '1' and '1.0'."""
    alike = defaultdict(list)
    for name in names:
        plain = unicodedata.normalize("NFKC", casefold(name))
        plain = re.sub(r"^0+(?=\d)|(?<=\d)[.,]0+$", "", plain)
        alike[re.sub(r"(?<=\D)[ _\u200c\u200d-]+(?=\w)", "", plain)].append(name)
    return [group for group in alike.values() if len(group) > 1]


def natural_key(name: str) -> tuple[list[tuple[int, str]], str]:
    """Sorts '2' before '10', and in the same order on every system."""
    key = []
    for position, part in enumerate(re.split(r"([0-9]+)", casefold(name))):
        # Digits compare by length and then as text, since int() refuses very long numbers.
        digits = part.lstrip("0")
        key.append((len(digits), digits) if position % 2 else (0, part))
    return key, name


def words_in(name: str) -> list[str]:
    """'TrainSet_2' is 'train', 'set' and '2'."""
    return re.findall(r"\d+|[^\W\d_]+", casefold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def split_named(name: str) -> str | None:
    """The split that a folder name or table cell stands for, if any."""
    return _SPLIT_SPELLINGS.get(casefold(name))


def split_within(name: str) -> str | None:
    """The one split that a longer name mentions, as 'train_images' and 'test1' do."""
    splits = {split for word in words_in(name) if (split := _SPLIT_SPELLINGS.get(word))}
    return splits.pop() if len(splits) == 1 else None


def is_normal_name(name: str) -> bool:
    """Whether a class's name says that nothing is wrong, as 'good' and 'no_defect' do."""
    return _NORMAL_NAME.fullmatch(casefold(name)) is not None


def flawless_names(classes: Sequence[str]) -> list[str]:
    """The classes that are named for what they lack: 'good', 'empty', or 'no_mask' beside 'mask'.

    A 'no' alone is not enough, as a 'no_entry' sign has a look of its own.
    """
    spoken = {name: " ".join(words_in(name)) for name in classes}
    things = {words.removeprefix("with ") for words in spoken.values()}
    lacking = {form.format(x) for x in things for form in ("no {}", "without {}", "{} free")}
    return [
        name
        for name, words in spoken.items()
        if is_normal_name(name) or _NOTHING_NAME.fullmatch(words) or words in lacking
    ]


def find_class(name: str, classes: Sequence[str]) -> str | None:
    """As the classes spell it."""
    return next((known for known in classes if casefold(known) == casefold(name)), None)


def class_named(name: str, classes: Sequence[str]) -> str:
    """As `find_class`, for a name that the user gave."""
    if (known := find_class(name, classes)) is not None:
        return known
    message = f"There is no class '{name}'. The classes are: {some(classes, 50)}."
    raise InputError(message, kind="unknown_class")
