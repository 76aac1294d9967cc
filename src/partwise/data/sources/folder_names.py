"""What the names of folders and files suggest about their role, as evidence for `layout`."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from partwise.data.names import TRAIN, casefold, split_named, split_within, words_in

MASK_WORDS = ("mask", "masks", "gt", "groundtruth", "segmentation", "segmentations")

# fmt: off
_CONTAINERS = frozenset({
    "image", "images", "img", "imgs", "jpegimages", "photos", "pictures", "data", "dataset",
    "files", "upload", "uploads",
})
_NOT_MASKS = frozenset({"meta", "metadata", "trimaps"})
_ANNOTATIONS = _NOT_MASKS | {
    "annotation", "annotations", "labels", "segmentationclass", "segmentationobject",
}
_FOLDS = frozenset({"fold", "split", "subset", "chunk", "shard", "batch"})
_PARTS = _FOLDS | {"part", "set"}
_FILLERS = _CONTAINERS | _PARTS | {"v", "dir", "folder"}
# fmt: on
_NO_LABEL = re.compile("(no|without|missing) ?(label|annotation)s?")
_UNLABELLED = re.compile(
    "(un|non|not|not yet) ?(label+ed|annotated|sorted|classified|categori[sz]ed|tagged|assigned)"
    "|(to|to be|needs) ?(label(l?ed|l?ing)?|sort(ed|ing)?|do)|tbd"
)


def is_mask_name(name: str) -> bool:
    """'masks', 'ground_truth' or 'train_masks', but not 'with_mask'."""
    return "".join(_content_words(name)) in MASK_WORDS


def is_mask_folder_name(name: str) -> bool:
    """Also 'labels' and 'annotations', where they hold images."""
    return is_annotation_name(name) and "".join(_content_words(name)) not in _NOT_MASKS


def is_annotation_name(name: str) -> bool:
    return is_mask_name(name) or "".join(_content_words(name)) in _ANNOTATIONS


def is_container_name(name: str) -> bool:
    """'images' or 'train_images_2', but not 'cat_images'."""
    return not _content_words(name) and not _CONTAINERS.isdisjoint(words_in(name))


def unlabelled_markers(names: Collection[str]) -> set[str]:
    """Those that mean 'not labelled yet'. Beside 'torn_label', 'no_label' is a kind of defect."""
    spoken = {name: " ".join(_content_words(name)) for name in names}
    lacking = {name for name, words in spoken.items() if _NO_LABEL.fullmatch(words)}
    are_defects = any("label" in spoken[name].split() for name in spoken.keys() - lacking)
    markers = {name for name, words in spoken.items() if _UNLABELLED.fullmatch(words)}
    if all(len(name) > 1 or name == "?" for name in names):  # Among glyphs, '?' is one too.
        markers |= {name for name in names if name == "?"}
    return markers if are_defects else markers | lacking


def split_stored_in(name: str) -> str | None:
    """The split of 'val', 'train2017', 'test_masks' or 'obj_train_data', but not of 'test_tube'."""
    is_plain = is_annotation_name(name) or _content_words(name) in ([], ["obj"])
    return split_within(name) if is_plain else None


def is_storage_name(name: str) -> bool:
    """'images', 'train2017' or 'masks', which say nothing of what the images show."""
    return is_container_name(name) or is_annotation_name(name) or bool(split_stored_in(name))


def are_fold_names(names: Sequence[str]) -> bool:
    """'fold1' and 'fold2', which nobody would call classes."""
    return are_storage_names(names) and all(not _FOLDS.isdisjoint(words_in(name)) for name in names)


def are_storage_names(names: Sequence[str]) -> bool:
    """Whether sibling folders' names say where images are kept, rather than what they show."""
    if len(names) < 2:
        return all(map(is_container_name, names))
    shared = set.intersection(*(set(words_in(name)) for name in names)) - {"class"}

    def is_storage(name: str) -> bool:
        has_storage_word = split_within(name) or not _FILLERS.isdisjoint(words_in(name))
        distinctive = {word for word in _content_words(name) if len(word) > 1} - shared
        return bool(has_storage_word and not distinctive) or is_annotation_name(name)

    return all(map(is_storage, names))


def splits_named(names: Sequence[str]) -> dict[str, str]:
    """The siblings that are named as splits, each with its split.

    Longer names count where they pair up, as 'seg_train' and 'seg_test' do, or 'train' and
    'test1'. 'freight_train' and 'test_tube' don't.
    """
    exact = {name: split for name in names if (split := split_named(name))}
    kinds: dict[tuple[str, ...], dict[str, str]] = {(): dict(exact)}
    for name in names:
        split = split_within(name)
        if split and split not in exact.values() and not is_annotation_name(name):
            words = tuple(w for w in _content_words(name) if w not in ("public", "private"))
            kinds.setdefault(words, {})[name] = split
    return next((kind for kind in kinds.values() if has_train_and_more(kind)), exact)


def classes_with_splits(names: Sequence[str]) -> dict[str, tuple[str, str]]:
    """The class and split of 'good_test', where 'good' or 'good_train' lies beside it."""
    parsed = {}
    for name in names:
        pieces = re.split(r"([\W_]+|(?<=[a-z])(?=[A-Z]))", name.rstrip(")]"))
        for word, rest in ((pieces[-1], pieces[:-2]), (pieces[0], pieces[2:])):
            if rest and (split := split_named(word)):
                parsed[name] = "".join(rest), split
    classes = Counter(casefold(parsed.get(name, [name])[0]) for name in names)
    return parsed if max(classes.values(), default=0) > 1 else {}


def has_train_and_more(splits: dict[str, str]) -> bool:
    return TRAIN in splits.values() and len(set(splits.values())) > 1


def label_in(stem: str) -> str:
    """The text before a file's number, or else after it: 'cat.12' and '12_cat' give 'cat'."""
    match = re.search(r"[^\W\d_]\D*", stem)
    return re.sub(r"[\W_]+$", "", match[0]) if match else ""


def _content_words(name: str) -> list[str]:
    words = (word for word in words_in(name) if not word.isdecimal())
    return [word for word in words if word not in _FILLERS and not split_named(word)]
