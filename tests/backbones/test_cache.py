import os
import shutil

import pytest
from PIL import Image
from support import refused, shapes, write_backbone, write_classes

import partwise
from partwise.backbones.cache import FeatureCache, cache_key

KEYS = [cache_key(bytes([number]), "") for number in range(4)]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PARTWISE_CACHE", str(tmp_path / "cache"))
    return FeatureCache.from_environment()


@pytest.fixture
def data(tmp_path):
    return write_classes(tmp_path / "data", *shapes(5))


@pytest.fixture
def train(cache, data, backbone, details):
    """Trains, and returns how many images went through the backbone, and the model's id."""

    def run(**changes):
        details.clear()
        options = {"backbone": backbone, "image_size": 56, "epochs": 1, "report": False} | changes
        model = partwise.train(data, **options)
        (note,) = (record for record in details.records if record.funcName == "extract_features")
        return note.args[1], model.info.model_id

    return run


def test_a_renamed_image_is_not_recomputed_and_an_edited_one_is(train, data):
    computed, cold = train()
    assert computed == 15
    assert train() == (0, cold)
    (data / "bar/0.png").rename(data / "bar/renamed.png")
    assert train()[0] == 0
    edited = data / "bar/1.png"
    before = edited.stat()
    Image.open(edited).rotate(10).save(edited)
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert train()[0] == 1


def test_the_key_holds_the_weights_and_the_preprocessing(train, backbone, tmp_path):
    train()
    assert train(backbone=shutil.copytree(backbone, tmp_path / "moved"))[0] == 0
    assert train(backbone=write_backbone(tmp_path / "other", seed=1))[0] == 15
    assert train(image_size=70)[0] == 15


def test_damaged_entries_are_recomputed(train, cache):
    _, sound = train()
    # The oldest are the images' own. Those of their re-saved copies follow.
    cut, flipped, swapped, source = sorted(cache.folder.rglob("*.features"), key=os.path.getmtime)[
        :4
    ]
    cut.write_bytes(cut.read_bytes()[:100])
    flipped.write_bytes(flipped.read_bytes()[:-2] + b"\x01\x02")
    swapped.write_bytes(source.read_bytes())
    assert train() == (3, sound)


def test_a_run_that_cant_fit_says_so_before_computing(train, cache, monkeypatch):
    monkeypatch.setenv("PARTWISE_CACHE_SIZE", "2kB")
    with refused("cache_size", "2 kB", "PARTWISE_CACHE_SIZE"):
        train()
    assert cache.usage().entries == 0


def test_eviction_takes_the_least_recently_used_and_never_the_runs_own(tmp_path):
    cache = FeatureCache(tmp_path, cap=3 * 104)
    for age, key in enumerate(KEYS[:3]):
        cache.put(key, bytes(100))
        os.utime(next(tmp_path.rglob(f"{key}*")), (age, age))
    cache.reserve({KEYS[0], KEYS[3]}, 100)
    assert [cache.get(key) is not None for key in KEYS[:3]] == [True, False, True]


def test_clearing_spares_other_files(cache):
    cache.put(KEYS[0], b"features")
    notes = next(cache.folder.rglob("*.features")).with_name("notes.txt")
    notes.write_text("mine")
    cache.clear()
    assert cache.usage().entries == 0
    assert notes.exists()
