import gzip
import io
import struct
import zipfile

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import refused

from partwise.core.errors import InputError
from partwise.data.sources import open_dataset
from partwise.data.surveying import typical_shape

DIGITS = np.random.default_rng(0).integers(0, 256, (4, 6, 5), np.uint8)
COLOUR = np.random.default_rng(1).integers(0, 256, (4, 6, 5, 3), np.uint8)
LABELS = np.array([2, 10, 2, 1], np.uint8)
NAMES = ["2", "10", "2", "1"]


def idx(array, shape=None):
    shape = shape or array.shape
    return struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape) + array.tobytes()


def npz(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def names_of(dataset):
    return [dataset.classes[label] for label in dataset.labels]


def pixels_of(dataset):
    return np.stack([dataset.images.read(row).pixels for row in range(len(dataset))])


@pytest.mark.parametrize(
    ("name", "pack"),
    [("-idx{}-ubyte", bytes), ("-idx{}-ubyte.gz", gzip.compress), (".idx{}-ubyte.gz", bytes)],
)
def test_idx_files(tmp_path, name, pack):
    for prefix, rows in (("train", slice(3)), ("t10k", slice(3, 4))):
        (tmp_path / f"{prefix}-images{name.format(3)}").write_bytes(pack(idx(DIGITS[rows])))
        (tmp_path / f"{prefix}-labels{name.format(1)}").write_bytes(pack(idx(LABELS[rows])))
    dataset = open_dataset(tmp_path)
    assert (dataset.classes, names_of(dataset)) == (("1", "2", "10"), NAMES)
    assert dataset.splits.tolist() == ["train"] * 3 + ["test"]
    np.testing.assert_array_equal(pixels_of(dataset)[..., 0], DIGITS, strict=True)
    assert open_dataset(tmp_path / f"t10k-images{name.format(3)}").splits.tolist() == ["test"]


@pytest.mark.parametrize(
    ("images", "labels", "kind", "fact"),
    [
        (idx(DIGITS, (2**31, 2**15, 2**15)), idx(LABELS), "bad_array", f"{2**61:,} bytes"),
        (gzip.compress(idx(DIGITS, (5, 6, 5))), idx(LABELS), "bad_array", "150 bytes"),
        (gzip.compress(idx(DIGITS))[:-20], idx(LABELS), "bad_array", "train-images"),
        (idx(DIGITS, (3, 6, 5)), idx(LABELS), "bad_array", "header"),
        (idx(DIGITS), idx(LABELS[:3]), "bad_labels", "3 labels"),
        (idx(DIGITS), None, "bad_array", "train-labels-idx1-ubyte"),
        (b"<html>", idx(LABELS), "bad_array", "IDX"),
    ],
    ids=["huge", "short", "cut", "long", "few labels", "no labels", "not IDX"],
)
def test_bad_idx_files_are_refused(tmp_path, images, labels, kind, fact):
    (tmp_path / "train-images-idx3-ubyte").write_bytes(images)
    if labels:
        (tmp_path / "train-labels-idx1-ubyte").write_bytes(labels)
    with refused(kind, fact):
        open_dataset(tmp_path)


def test_npz_with_keras_names(tmp_path):
    columns_first = np.asfortranarray(COLOUR)
    np.savez(tmp_path / "a.npz", x_test=columns_first, y_test=LABELS, x_train=COLOUR, y_train=NAMES)
    dataset = open_dataset(tmp_path / "a.npz")
    assert (names_of(dataset), dataset.images.name(5)) == (NAMES * 2, "x_test[1]")
    np.testing.assert_array_equal(pixels_of(dataset), np.concatenate([COLOUR, COLOUR]))


def test_npz_with_medmnist_names(tmp_path):
    parts = {"images": DIGITS, "labels": LABELS[:, None]}
    arrays = {
        f"{split}_{part}": parts[part] for split in ("train", "val", "test") for part in parts
    }
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    dataset = open_dataset(tmp_path / "a.npz")
    assert names_of(dataset) == NAMES * 3
    assert dataset.splits[::4].tolist() == ["train", "validation", "test"]


def overpromising_npz():
    buffer = io.BytesIO(npz(y_train=LABELS))
    with zipfile.ZipFile(buffer, "a") as archive, archive.open("x_train.npy", "w") as member:
        header = {"descr": "|u1", "fortran_order": False, "shape": (10**9, 1000, 1000)}
        np.lib.format.write_array_header_1_0(member, header)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "kind", "fact"),
    [
        (npz(x_train=DIGITS, y_train=LABELS.astype(object)), "bad_array", "y_train.npy"),
        (npz(x_train=DIGITS), "bad_array", "'y_train'"),
        (npz(pictures=DIGITS), "bad_array", "'pictures'"),
        (npz(x_train=DIGITS.reshape(4, -1), y_train=LABELS), "not_an_image", "(4, 30)"),
        (overpromising_npz(), "bad_array", "bytes"),
    ],
    ids=["pickle", "no labels", "other names", "flat", "huge"],
)
def test_bad_npz_files_are_refused(tmp_path, content, kind, fact):
    (tmp_path / "a.npz").write_bytes(content)
    with refused(kind, fact):
        open_dataset(tmp_path / "a.npz")


def test_an_array_over_the_limit_names_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PARTWISE_MAX_ARRAY_BYTES", "100")
    np.savez(tmp_path / "a.npz", x_train=DIGITS, y_train=LABELS)
    with refused("too_large", "PARTWISE_MAX_ARRAY_BYTES"):
        open_dataset(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("name", "whole"),
    [
        ("train-images-idx3-ubyte", idx(DIGITS)),
        ("train-images-idx3-ubyte", gzip.compress(idx(DIGITS), mtime=0)),
        ("a.npz", npz(x_train=DIGITS, y_train=LABELS)),
    ],
    ids=["IDX", "gzipped IDX", "npz"],
)
@given(at=st.integers(0, 20) | st.integers(0, 700), cut=st.integers(0, 4), noise=st.binary())
def test_any_bytes_give_a_data_set_or_an_input_error(tmp_path, name, whole, at, cut, noise):
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx(LABELS))
    for content in (noise, whole[:at] + noise[:cut] + whole[at + cut :]):
        (tmp_path / name).write_bytes(content)
        try:
            dataset = open_dataset(tmp_path / name)
        except InputError:
            continue
        assert len(pixels_of(dataset)) == len(dataset.labels)


@pytest.mark.parametrize(
    "images",
    [
        COLOUR,
        COLOUR.transpose(0, 3, 1, 2),
        COLOUR.astype(np.float64),
        torch.tensor(COLOUR).permute(0, 3, 1, 2),
        list(COLOUR),
        [Image.fromarray(image) for image in COLOUR],
    ],
    ids=["last", "first", "float", "tensor", "arrays", "PIL"],
)
def test_images_from_python(images):
    dataset = open_dataset((images, LABELS))
    np.testing.assert_array_equal(pixels_of(dataset), COLOUR)
    assert typical_shape(dataset) == (6, 5, 3)


def test_paths_from_python_keep_their_names(write):
    paths = [write("a.png"), str(write("b.png"))]
    dataset = open_dataset((paths, ["x", "y"]), test=(COLOUR, ["x"] * 4))
    assert [dataset.images.name(row) for row in range(3)] == [*map(str, paths), "test images[0]"]


@pytest.mark.parametrize(
    "labels",
    [
        NAMES,
        LABELS * 1.0,
        torch.tensor(LABELS),
        list(LABELS),
        np.eye(11)[LABELS],
        LABELS.astype("S"),
    ],
    ids=["text", "floats", "tensor", "scalars", "one-hot", "bytes"],
)
def test_labels_from_python(labels):
    assert names_of(open_dataset((DIGITS, labels))) == NAMES


@pytest.mark.parametrize("bad", [None, float("nan"), " ", [1, 1, 0]])
def test_a_label_that_is_no_class_is_named(bad):
    with refused("bad_labels", "images[2]"):
        open_dataset((DIGITS, [1, 2, bad, 1]))


def test_a_torch_dataset_lends_its_class_names():
    pairs = torch.utils.data.TensorDataset(torch.tensor(DIGITS), torch.tensor([0, 1, 0, 1]))
    assert names_of(open_dataset(pairs)) == ["0", "1", "0", "1"]
    pairs.classes = ["zebra", "ant", "unseen"]
    dataset = open_dataset(pairs)
    assert names_of(dataset) == ["zebra", "ant", "zebra", "ant"]
    assert [problem.kind for problem in dataset.problems] == ["unused_class"]
    np.testing.assert_array_equal(pixels_of(dataset)[..., 0], DIGITS)
    pairs.classes = ["zebra"]
    with refused("bad_labels", "'1'", "`classes`"):
        open_dataset(pairs)


@pytest.mark.parametrize("source", [DIGITS, 7, {"a": 1}, ("a.png", "cat"), list(DIGITS)])
def test_other_objects_are_refused(source):
    with refused("unknown_layout"):
        open_dataset(source)
