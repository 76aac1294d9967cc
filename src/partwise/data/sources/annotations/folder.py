"""A data folder that holds annotations. If its images are unsorted, those give the labels too."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PureWindowsPath

from partwise.core.errors import InputError
from partwise.core.notices import Notice
from partwise.core.wording import argument, counted, some
from partwise.data.dataset import Listing
from partwise.data.files import Folder, absolute
from partwise.data.images import ListedImages
from partwise.data.marks import Annotation
from partwise.data.names import (
    SPLITS,
    TEST,
    TRAIN,
    casefold,
    is_normal_name,
    split_named,
    split_within,
)
from partwise.data.sources.annotations import reading
from partwise.data.sources.annotations.labels import labels_from
from partwise.data.sources.annotations.pairing import Pairing, pair
from partwise.data.sources.annotations.parsing import parsing, text_of
from partwise.data.sources.annotations.yolo import CONFIG_SUFFIXES
from partwise.data.sources.folder_names import (
    are_storage_names,
    is_annotation_name,
    is_storage_name,
    split_stored_in,
)
from partwise.data.sources.masks import find_masks
from partwise.data.sources.options import TableOptions


def list_annotation_file(file: Path, options: TableOptions) -> Listing:
    """Its images lie below `options.images`, or beside it, or beside its folder."""
    top = Folder(options.image_folder() or file.parent)
    if not options.images and not AnnotatedFolder(top, options).images:
        top = Folder(absolute(file).parent.parent)
    folder = AnnotatedFolder(top, options)
    if file.suffix.lower() in CONFIG_SUFFIXES:
        return folder.listing()
    reading.require_annotation_file(file)
    # Another file may describe the images that this one doesn't.
    is_alone = not reading.without(folder.files, [str(file)])
    return folder.labelled(reading.read_files([file]), file, has_all=is_alone)


class AnnotatedFolder:
    def __init__(self, top: Folder, options: TableOptions) -> None:
        self._top, self._options = top, options
        self._folders = list(top.walk(skip=Folder.is_unreadable))
        self._mask_folders = reading.mask_folders(top.folders)
        images = [image for folder in self._folders for image in folder.images]
        self.files = reading.annotation_files(self._folders, images)
        """Those of annotations, without masks."""

    @cached_property
    def _image_folders(self) -> list[Folder]:
        def is_apart(folder: Folder) -> bool:
            is_notes = folder is not self._top and self.files and is_annotation_name(folder.name)
            return folder in self._mask_folders or folder.is_unreadable() or bool(is_notes)

        return [folder for folder in self._top.walk(is_apart) if folder.images]

    @cached_property
    def _images_and_masks(self) -> tuple[list[str], list[Path]]:
        paths = [image for folder in self._image_folders for image in folder.images]
        masks, _ = find_masks(paths, self._top.path)
        among = [path for path in paths if path in masks]
        images = [str(path) for path in paths if path not in masks]
        return images, among + reading.images_below(self._mask_folders)

    @property
    def images(self) -> list[str]:
        return self._images_and_masks[0]

    def has_labels(self, normal: str | None) -> bool:
        """Whether there are annotations, and no folders that could be the classes."""
        homes = {
            tuple(name for name in self._below(folder.path) if not is_storage_name(name))
            for folder in self._image_folders
        }
        names = sorted({name for home in homes for name in home})
        if len(homes) == 1 and names:  # One folder, of any name but a class of good parts.
            is_normal = is_normal_name(names[-1]) or casefold(names[-1]) == casefold(normal or "")
            return bool(self.files) and not is_normal
        is_unsorted = bool(homes) and are_storage_names(names)
        return is_unsorted and bool(self.files or self._given or self._images_and_masks[1])

    def listing(self) -> Listing:
        """Its images, labelled by its own annotations, or else by those that the user gave."""
        root = self._top.path
        if own := reading.read_files(self.files) + reading.read_masks(
            self._images_and_masks[1], root
        ):
            return self.labelled(own, root)
        if self._given is None:
            message = f"{root} holds no masks, and no {reading.FORMATS}."
            remedy = f"Put them there, or give them to `train` with {argument('masks')}."
            raise InputError(f"{message} {remedy}", kind="no_images")
        return self.labelled(reading.read_annotations(self._given, self.images), self._given)

    def labelled(
        self, annotations: list[Annotation], root: Path, *, has_all: bool = True
    ) -> Listing:
        """With `has_all`, an image that none of them mentions may be a good part."""
        pairing = pair(annotations, root, self.images)
        if not pairing.by_image:
            remedy = f"Name each after its image, or point {argument('images')} at the images."
            summary = f"No mask or annotation in {root} matches an image in {self._top.path}."
            causes = [problem.message for problem in pairing.problems()]
            raise InputError(summary, *causes[:3], remedy, kind="not_found")
        splits = self._splits(pairing)
        images = _labelled_images(splits, pairing, has_all=has_all)
        labels, problems = labels_from(
            pairing.by_image, images, multi_label=self._options.multi_label
        )
        # Masks that the user gave are paired again, when the test images have joined these.
        problems += pairing.ambiguities() if root == self._given else pairing.problems()
        problems += _without_annotation(self.images, images, pairing)
        is_split = len({splits[image] for image in images}) > 1
        return Listing(
            ListedImages(images),
            labels,
            [splits[image] if is_split else TRAIN for image in images],
            f"images in {self._top.path}, labelled by the {reading.described(annotations)}",
            problems=problems,
            annotations=pairing.by_image,
        )

    def annotate(self, listing: Listing) -> set[Path]:
        """Add its annotations to images that have their labels. Returns the files that they are."""
        names = listing.names()
        masks = reading.without(reading.images_below(self._mask_folders) + listing.masks, names)
        if self._options.masks is None and not listing.annotations and (masks or self.files):
            try:
                found = reading.read_files(self.files) + reading.read_masks(masks, self._top.path)
            except InputError as error:
                message = f"The annotations can't be read, so only the labels are used. {error}"
                listing.problems.append(Notice("ignored_annotations", message))
                return set()
            # In MVTec's layout, ground_truth/ holds the masks of the test images alone.
            is_mvtec = any(folder.name == "ground_truth" for folder in self._mask_folders)
            tested = {row for row, split in enumerate(listing.splits) if is_mvtec and split == TEST}
            pairing = pair(found, self._top.path, names, listing.labels, tested)
            listing.annotations = pairing.by_image
            listing.layout += f", with {reading.described(found)}" if found else ""
            listing.problems += pairing.problems()
        return {*masks, *self.files}

    @property
    def _given(self) -> Path | None:
        path = Path(self._options.masks or "").expanduser()
        return path if self._options.masks and path.exists() else None

    def _below(self, path: Path) -> tuple[str, ...]:
        path, top = absolute(path), absolute(self._top.path)
        return path.relative_to(top).parts if path.is_relative_to(top) else ()

    def _splits(self, pairing: Pairing) -> dict[str, str]:
        """By an image's folders, a list such as val.txt, or a file such as instances_val.json."""
        listed = _listed_splits(self._folders)

        def split_of(image: Path, annotations: Sequence[Annotation]) -> str:
            clues = [
                *map(split_stored_in, reversed(self._below(image.parent))),
                *(listed.get(casefold(name)) for name in (image.name, image.stem)),
                *(split_within(found.file.stem) for found in annotations if found.image),
                *(split_stored_in(n) for a in annotations for n in self._below(a.file.parent)),
            ]
            return next(filter(None, clues), TRAIN)

        return {name: split_of(Path(name), pairing.by_image.get(name, ())) for name in self.images}


def _listed_splits(folders: Sequence[Folder]) -> dict[str, str]:
    """The split of each name in train.txt, val.txt and test.txt. The first of those wins."""
    files = [file for folder in folders for file in folder.others if file.suffix == ".txt"]
    listed: dict[str, str] = {}
    for split in reversed(SPLITS):
        for file in (file for file in files if split_named(file.stem) == split):
            with parsing(file, "text"):
                lines = text_of(file).splitlines()
            listed |= {casefold(PureWindowsPath(line).name): split for line in lines}
    return listed


def _labelled_images(splits: dict[str, str], pairing: Pairing, *, has_all: bool) -> list[str]:
    """An image with no annotation is a good part, unless it seems that nobody has looked at it."""
    annotations = [found for alike in pairing.by_image.values() for found in alike]
    if not any(found.regions for found in annotations) and any(a.tags for a in annotations):
        return [image for image in splits if any(a.tags for a in pairing.by_image.get(image, ()))]
    lists_good_parts = any(a.image and not (a.regions or a.tags) for a in annotations)
    covered = (
        {TRAIN, *map(splits.get, pairing.by_image)} if has_all and not lists_good_parts else ()
    )
    doubtful = {image for _, rivals in pairing.ambiguous for image in rivals}
    return [
        image
        for image, split in splits.items()
        if image in pairing.by_image or (split in covered and image not in doubtful)
    ]


def _without_annotation(images: list[str], kept: list[str], pairing: Pairing) -> list[Notice]:
    problems, is_kept = [], set(kept).__contains__
    if paths := tuple(image for image in kept if image not in pairing.by_image):
        message = (
            f"Images without an annotation count as good parts. That applies to {len(paths):,}: "
            f"{some(paths)}. If any of them hasn't been inspected yet, move it out of the data."
        )
        problems.append(Notice("unannotated", message, paths, "minor"))
    if paths := tuple(image for image in images if not is_kept(image)):
        message = (
            f"Left out {counted(len(paths), 'image')} that the annotations don't cover: "
            f"{some(paths)}. To use one as a good part, give it an empty annotation."
        )
        problems.append(Notice("unlabelled", message, paths))
    return problems
