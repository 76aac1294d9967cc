"""DataFrames, records, torch's wrappers and Hugging Face's data sets."""

import io
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from support import refused
from torch.utils.data import ConcatDataset, Subset

from partwise.core.errors import InputError
from partwise.data.sources import open_dataset
from partwise.data.sources.options import TableOptions

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 6, 5, 3), np.uint8)
LABELS = ["b", "a"]


def names_of(dataset):
    return [dataset.classes[label] for label in dataset.labels]


def pixels_of(dataset):
    return np.stack([dataset.images.read(row).pixels for row in range(len(dataset))])


def png(pixels):
    buffer = io.BytesIO()
    PIL.Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


@pytest.fixture
def paths(write):
    return [write(f"{number}.png", pixels=pixels) for number, pixels in enumerate(PIXELS)]


FORMS = {
    "frame": lambda paths: pd.DataFrame({"file": paths, "kind": LABELS}, index=[7, 3]),
    "untitled": lambda paths: pd.DataFrame(zip(map(str, paths), LABELS, strict=True)),
    "indexed": lambda paths: pd.DataFrame({"label": LABELS}, index=paths),
    "one-hot": lambda paths: pd.DataFrame({"path": paths, "a": [0, 1], "b": [True, False]}),
    "arrays": lambda _: pd.DataFrame({"pixels": list(PIXELS), "label": pd.Categorical(LABELS)}),
    "Parquet": lambda _: pd.DataFrame(
        {"image": [{"bytes": png(pixels), "path": None} for pixels in PIXELS], "label": LABELS}
    ),
    "series": lambda paths: pd.Series(LABELS, index=paths),
    "two series": lambda paths: (pd.Series(paths, [7, 3]), pd.Series(LABELS, [7, 3])),
    "two frames": lambda paths: (pd.DataFrame({"x": paths}), pd.DataFrame({"y": LABELS})),
    "dummies": lambda paths: (paths, pd.get_dummies(LABELS)),
    "columns": lambda paths: {"path": paths, "label": LABELS},
    "records": lambda paths: [{"path": paths[i], "label": LABELS[i]} for i in (0, 1)],
    "two pairs": lambda paths: list(zip(paths, LABELS, strict=True)),
    "two pairs of arrays": lambda _: list(zip(PIXELS, LABELS, strict=True)),
}


@pytest.mark.parametrize("form", FORMS)
def test_however_it_is_held_the_result_is_the_same(paths, form):
    dataset = open_dataset(FORMS[form](paths))
    assert names_of(dataset) == LABELS
    np.testing.assert_array_equal(pixels_of(dataset), PIXELS)


def test_a_frame_has_splits_groups_and_options_as_a_file_does(paths, tmp_path):
    columns = {
        "id": [0, 1],
        "x": [1.0, 2.0],
        "y": LABELS,
        "set": ["train", "test"],
        "group": [5, 6],
    }
    options = TableOptions(images=tmp_path, label_column="x")
    dataset = open_dataset(pd.DataFrame(columns), options=options)
    assert (names_of(dataset), dataset.images.name(1)) == (["1", "2"], str(paths[1]))
    assert (dataset.splits.tolist(), dataset.groups.tolist()) == (["train", "test"], ["5", "6"])


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_a_gap_in_a_frame_is_named(paths, gap):
    with refused("bad_table", "DataFrame, row 1", "label"):
        open_dataset(pd.DataFrame({"path": paths, "label": ["a", gap]}))


@pytest.mark.parametrize("source", [pd.DataFrame(), pd.Series(["a.png"], [4]), {}, []])
def test_containers_without_labelled_images_are_refused(source):
    with pytest.raises(InputError):
        open_dataset(source)


def test_images_alone_are_the_normal_class(paths):
    for source in (paths, PIXELS, list(PIXELS), pd.Series(paths), pd.DataFrame({"path": paths})):
        assert names_of(open_dataset(source, normal="ok")) == ["ok", "ok"]
    assert names_of(open_dataset((PIXELS, np.eye(2)), normal="0")) == ["0", "1"]


class Pairs(list):
    def __init__(self, classes):
        super().__init__(zip(PIXELS, (0, 1), strict=True))
        self.classes = classes


def test_torchs_wrappers_keep_the_class_names():
    assert names_of(open_dataset(Subset(Subset(Pairs(LABELS), [1, 0]), [0, 1]))) == ["a", "b"]
    joined = ConcatDataset([Pairs(LABELS), Pairs(["a", "c"])])
    assert names_of(open_dataset(joined)) == ["b", "a", "a", "c"]


@dataclass
class Image:
    decode: bool = True


@dataclass
class ClassLabel:
    names: list


@dataclass
class HubDataset:
    """The part of `datasets.Dataset` that partwise calls, as version 5.2 behaves."""

    cells: dict
    schema: dict

    @property
    def features(self):
        return self.schema

    def __len__(self):
        return len(next(iter(self.cells.values())))

    def __getitem__(self, rows):
        assert Image(decode=True) not in self.schema.values()
        return {name: self.cells[name][rows] for name in self.schema}

    def with_format(self, _):
        return self

    def select_columns(self, names):
        names = [names] if isinstance(names, str) else names
        return replace(self, schema={name: self.schema[name] for name in names})

    def cast_column(self, name, feature):
        return replace(self, schema=self.schema | {name: feature})


def test_hugging_face_data_sets(paths):
    images = [{"bytes": png(PIXELS[0]), "path": "x.png"}, {"bytes": None, "path": str(paths[1])}]

    def split(*labels):
        return HubDataset({"img": images, "y": labels}, {"img": Image(), "y": ClassLabel(LABELS)})

    dataset = open_dataset({"test": split(-1, -1), "val": split(1, 1), "train": split(0, 1)})
    assert names_of(dataset) == ["b", "a", "a", "a"]
    assert dataset.splits.tolist() == ["train", "train", "validation", "validation"]
    assert dataset.problems[0].kind == "ignored_split"
    assert "'test'" in dataset.problems[0].message
    np.testing.assert_array_equal(pixels_of(dataset)[:2], PIXELS)
    with refused("bad_table", "row 1", "label"):
        open_dataset(split(0, -1))
