import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import refused

import partwise
from partwise.backbones.pixels import load_pixels
from partwise.backbones.preprocessing import Preprocessing
from partwise.data.sources import open_dataset


@pytest.fixture
def load(tmp_path_factory):
    def load_into_scratch(dataset, height=24, width=20, channels=3, value_range=None, **options):
        folder, to = (
            tmp_path_factory.mktemp("scratch"),
            Preprocessing(height, width, channels, value_range),
        )
        return *load_pixels(dataset, to, folder, **options), folder

    return load_into_scratch


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("value_range", [None, (100.0, 3000.0)])
def test_spooled_pixels_equal_the_preprocessed_picture(load, scene, channels, value_range):
    colour = [scene(size=size) for size in [(48, 32), (20, 24), (9, 7), (90, 3)]]
    eight_bit = colour + [image[..., 0] for image in colour]
    images = eight_bit + [image * dtype(16) for image in eight_bit for dtype in (np.uint16, float)]
    dataset = open_dataset((images, [0] * len(images)))
    _, prepare, pixels, _ = load(dataset, channels=channels, value_range=value_range)
    rows = np.random.default_rng(0).integers(0, len(images), 100)
    expected = torch.tensor(np.stack([prepare(dataset.images.read(row)) for row in rows]))
    torch.testing.assert_close(pixels[rows], expected, atol=1e-6, rtol=0)
    assert prepare.value_range == (value_range or (0, 4095))
    assert pixels[rows[:0]].shape == (0, channels, 24, 20)


def test_12_bit_images_share_one_announced_range(load, logged):
    images = np.stack([np.full((24, 20), level, np.uint16) for level in (819, 4095)])
    *_, pixels, _ = load(open_dataset((images, ["dim", "bright"])))
    assert pixels[np.arange(2)].mean((1, 2, 3)).tolist() == pytest.approx([0.2, 1])
    assert [record.args for record in logged.records] == [(0, 4095)]


def test_twins_of_every_depth_agree_within_one_set(load, scene):
    twins = [scene(), scene() * np.uint16(257), scene() / 255]
    *_, pixels, _ = load(open_dataset((twins, [0, 0, 0])))
    torch.testing.assert_close(pixels[np.arange(3)], pixels[np.zeros(3, int)], atol=1e-6, rtol=0)


def test_small_images_are_stored_as_they_are(load):
    images = np.random.default_rng(0).integers(0, 256, (500, 8, 8), np.uint8)
    _, _, pixels, folder = load(open_dataset((images, [0] * 500)), 224, 224)
    assert sum(file.stat().st_size for file in folder.iterdir()) == images.nbytes
    assert pixels[np.arange(2)].shape[2:] == (224, 224)


def test_each_image_is_decoded_once_and_the_data_is_untouched(load, tmp_path, write, monkeypatch):
    write("a/1.png", "a/2.png", "b/1.png")
    (tmp_path / "b/empty.png").touch()
    dataset, reads = open_dataset(tmp_path), []
    read = dataset.images.read
    monkeypatch.setattr(dataset.images, "read", lambda row, _limit: reads.append(row) or read(row))
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    found, _, pixels, _ = load(dataset)
    assert len(pixels[np.flatnonzero(found.readable)]) == 3
    assert sorted(reads) == [0, 1, 2, 3]
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before
    with pytest.raises(IndexError, match="row 3"):
        pixels[np.arange(4)]


def test_too_little_space_is_refused(load, scene, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _folder: SimpleNamespace(free=1000))
    with refused("no_space", "17.3 kB", "`image_size`"):
        load(open_dataset(([scene()] * 3, [0, 1, 2])))


def test_a_backwards_range_is_refused(scene):
    with refused("bad_setting", "9", "1"):
        partwise.train(([scene(0), scene(1)], [0, 1]), value_range=(9, 1), recipe="scratch")
