"""Where a model's labelled images are and how to read them, so that no command asks again."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from typing import Any

from partwise.core.errors import InputError
from partwise.core.notices import Notice
from partwise.core.wording import argument
from partwise.data.checks import ungrouped_tests
from partwise.data.dataset import UNMARKED, Correction, Dataset, Listing
from partwise.data.names import TEST, TRAIN
from partwise.data.normal import commonest_if_normal, relabelled, with_normal
from partwise.data.sources import Source, list_source, open_dataset, source_path
from partwise.data.sources.annotations.marking import marked
from partwise.data.sources.corrections import (
    Corrections,
    carried_over,
    data_folder,
    given_corrections,
    relocated,
)
from partwise.data.sources.options import TableOptions


@dataclass(frozen=True)
class DataRequest:
    """What one call says about labelled images. The arguments are those of `train`."""

    source: "Source | None" = None
    table: TableOptions | None = None
    skip_bad: bool = False
    test: "Source | None" = None
    normal: str | None = None
    corrections: Corrections | None = None
    masks: "str | os.PathLike[str] | None" = None
    needs_marks: bool = False
    """Whether to read the saved masks or the data's own, if none are given."""


@dataclass(frozen=True)
class DataSpec:
    """How the training data were read. It is saved with a model, and is empty for a new one.

    `source` and `test` are full paths, or None for Python objects and in a private model.
    """

    source: str | None = None
    test: str | None = None
    table: TableOptions = field(default_factory=TableOptions)
    normal: str | None = None
    corrections: tuple[Correction, ...] = ()
    skip_bad: bool = False
    masks: str | None = None
    """A full path or a column's title. None stands for the data's own masks, and '' for none."""
    has_groups: bool = False
    """Whether the training images had groups, so that test images should have them too."""

    @property
    def is_at_hand(self) -> bool:
        return self.source is not None and Path(self.source).exists()

    @property
    def _masks_path(self) -> Path | None:
        return Path(self.masks) if self.masks and Path(self.masks).is_absolute() else None

    def without_paths(self) -> "DataSpec":
        masks = None if self._masks_path else self.masks
        table = replace(self.table, images=None)
        return DataSpec(table=table, normal=self.normal, masks=masks, has_groups=self.has_groups)

    def locate(self, given: "Source | None") -> Source:
        """The given data, or else the training data."""
        if given is not None:
            return given
        if self.source is not None and self.is_at_hand:
            return self.source
        where = (
            f"they are no longer at {self.source}"
            if self.source
            else "the model has no path to them"
        )
        message = f"This needs the training images, but {where}. Give them with {argument('data')}."
        raise InputError(message, kind="data_needed")

    def open(
        self,
        request: DataRequest,
        classes: Sequence[str] | None = None,
        *,
        as_training: bool = False,
    ) -> tuple[Dataset, "DataSpec"]:
        """Read labelled images as training did, except where the request says otherwise.

        The training data get all of this specification. Other data get only the columns and the
        group pattern, where those fit.

        Args:
            request: Without a source, it means the training data. An empty text unsets an option.
            classes: A trained model's. With a normal class, any other class counts as `unusual`.
            as_training: These are the training data, even if they have moved or grown.

        Returns:
            The data, and the specification with which to read them again.
        """
        source = self.locate(request.source)
        path = source_path(source)
        is_same = path is not None and str(path) == self.source
        saved = self._moved_to(path) if is_same or as_training else self._for_other_data()
        normal = saved.normal if request.normal is None else request.normal
        asked = vars(request.table or TableOptions()).items()
        given: dict[str, Any] = {
            name: value or None for name, value in asked if value not in (None, False)
        }
        saved = replace(saved, table=replace(saved.table, **given))
        # Data at another path may lack a saved column, or name their files in another way.
        optional = (
            []
            if is_same
            else [name for name, value in vars(saved.table).items() if value and name not in given]
        )
        # The masks may be a column, or give the labels, so the listing needs to know them.
        masks = given.get("masks", saved.masks if as_training else saved.masks or None)
        masks = masks if request.masks is None else os.fspath(request.masks)
        saved = replace(saved, table=replace(saved.table, masks=masks))
        listing, table = _listing(source, saved.table, normal or None, optional)
        test = None if isinstance(request.test, str) and not request.test else request.test
        if request.test is None and (is_same or TEST not in listing.splits):
            test = saved._test_listing(listing)
        added = given_corrections(request.corrections, path, table.encoding)
        corrections = tuple({new.path: new for new in (*saved.corrections, *added)}.values())
        dataset = open_dataset(
            listing, test=test, options=table, normal=normal or self.normal, corrections=corrections
        )
        if classes is None:
            if normal is None and self.source is None and UNMARKED in listing.labels:
                normal = commonest_if_normal(dataset)
            dataset = with_normal(dataset, normal or None)
        elif self.normal is not None:
            dataset = relabelled(dataset, classes, self.normal)
        if request.needs_marks or request.masks:
            dataset, masks = marked(
                dataset,
                masks,
                is_column=listing.mask_column is not None,
                is_new=bool(request.masks),
                is_audit=classes is not None and not as_training,
            )
        has_groups = dataset.count_grouped(TRAIN) > 0
        if has_groups or (self.has_groups and not as_training):
            problems = ungrouped_tests(dataset)
            dataset = replace(dataset, problems=(*dataset.problems, *problems))
        return dataset, DataSpec(
            _full_path(source),
            saved.test if request.test is None and test is not None else _full_path(test),
            replace(table, images=source_path(table.images), masks=None),
            dataset.normal,
            corrections,
            request.skip_bad or saved.skip_bad,
            masks,
            has_groups,
        )

    def _moved_to(self, path: Path | None) -> "DataSpec":
        """With all that lay within the data at its new place."""
        images = self.table.images and relocated(self.table.images, self.source, path)
        # Another batch's table may use the same file names for images that lie beside it.
        if images and path and not images.is_relative_to(data_folder(path)):
            was_beside = self.source and Path(self.source).parent == path.parent
            images = images if was_beside else None
        test = self.test and str(relocated(Path(self.test), self.source, path) or self.test)
        corrections = tuple(carried_over(self.corrections, self.source, path))
        table = replace(self.table, images=images)
        moved = self._masks_path and relocated(self._masks_path, self.source, path)
        masks = str(moved) if moved else self.masks
        return replace(self, test=test, table=table, corrections=corrections, masks=masks)

    def _for_other_data(self) -> "DataSpec":
        table = replace(self.table, images=None, encoding=None, labels_from=None)
        return DataSpec(table=table, masks=self.without_paths().masks)

    def _test_listing(self, data: Listing) -> Listing | None:
        if self.test is None:
            return None
        if Path(self.test).exists():
            return list_source(self.test, self.table, None, "test ")
        message = (
            f"The test images are no longer at {self.test}, so they are left out. Put them back, "
            "or add them to the data as a test split."
        )
        data.problems.append(Notice("no_test_images", message))
        return None


def _listing(
    source: Source, table: TableOptions, normal: str | None, optional: Sequence[str]
) -> tuple[Listing, TableOptions]:
    """The images, and the options that listed them: all but the `optional` ones that don't fit."""
    listing, dropped = _with_columns_that_fit(source, table, normal, optional)
    if "group_pattern" in optional and not _finds_groups(str(table.group_pattern), listing):
        dropped.append("group_pattern")
    for name in dropped:
        message = (
            f"The model was trained with {argument(name, vars(table)[name])}, which doesn't "
            f"fit these data, so it is ignored. If they need another, pass {argument(name)}."
        )
        listing.problems.append(Notice("unused_option", message))
    return listing, _without(table, dropped)


def _with_columns_that_fit(
    source: Source, table: TableOptions, normal: str | None, optional: Sequence[str]
) -> tuple[Listing, list[str]]:
    """The listing, and the fewest of the `optional` columns that had to be dropped for it."""
    columns = [name for name in ("label_column", "path_column") if name in optional]
    for size in range(len(columns)):
        for dropped in combinations(columns, size):
            try:
                return list_source(source, _without(table, dropped), normal), list(dropped)
            except InputError as error:
                if error.kind != "ambiguous_columns":
                    raise
    return list_source(source, _without(table, columns), normal), columns


def _finds_groups(pattern: str, listing: Listing) -> bool:
    return any(re.search(pattern, Path(name).name) for name in listing.names())


def _without(table: TableOptions, names: Sequence[str]) -> TableOptions:
    unset: dict[str, Any] = dict.fromkeys(names)
    return replace(table, **unset)


def _full_path(source: object) -> str | None:
    return str(path) if (path := source_path(source)) else None
