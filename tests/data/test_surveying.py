import io

import numpy as np
import pytest
from PIL import Image, ImageFile
from support import assert_mentions, refused

from partwise.core.notices import Notice, log_notices
from partwise.data.notices import require_usable
from partwise.data.sources import open_dataset
from partwise.data.sources.options import TableOptions
from partwise.data.surveying import survey, typical_shape


def of_kind(found, kind):
    return [problem for problem in found.problems if problem.kind == kind]


@pytest.fixture
def folder(tmp_path, write):
    """A data set with nothing wrong."""
    write(*(f"train/{name}/{i}.png" for name in "ab" for i in range(5)), "test/a/0.png")
    return tmp_path


def test_clean_data_has_no_problems(folder):
    found = survey(open_dataset(folder))
    assert not found.problems
    assert (found.sizes, found.modes, found.value_range) == ({(48, 32): 11}, {"RGB": 11}, None)
    assert len(set(found.clusters)) == len(np.unique(found.digests, axis=0)) == 11


def test_unreadable_files_are_named_and_are_no_duplicates(folder, write):
    half = write("train/a/half.jpg")
    half.write_bytes(half.read_bytes()[:-50])
    (folder / "train/a/empty.png").touch()
    found = survey(open_dataset(folder))
    assert [(problem.kind, problem.paths, problem.is_error) for problem in found.problems] == [
        ("unreadable", (str(path),), True) for path in (folder / "train/a/empty.png", half)
    ]
    assert np.flatnonzero(~found.readable).tolist() == [5, 6]


def test_files_with_several_frames_share_one_warning(folder, scene, logged):
    for seed in (0, 1):
        first, second = Image.fromarray(scene(seed)), Image.fromarray(scene(9))
        first.save(folder / f"train/a/{seed}.tif", save_all=True, append_images=[second])
    log_notices(survey(open_dataset(folder)).problems)
    (message,) = logged.messages
    assert_mentions(message, "0.tif", "1.tif")


@pytest.mark.parametrize(
    ("copy", "size", "kind"),
    [
        ("train/a/y.bmp", (96, 64), "duplicate"),
        ("train/a/y.jpg", (96, 64), "near_duplicate"),
        ("train/a/y.png", (60, 40), "near_duplicate"),
        ("train/b/y.png", (96, 64), "conflicting_labels"),
        ("test/a/y.png", (96, 64), "leak"),
        ("test/a/y.jpg", (192, 128), "leak"),
    ],
)
def test_copies_are_reported_with_both_paths(folder, write, scene, copy, size, kind):
    paths = (
        write("train/a/x.png", pixels=scene(size=(96, 64))),
        write(copy, pixels=scene(size=size)),
    )
    found = survey(open_dataset(folder))
    (problem,) = found.problems
    assert (problem.kind, problem.paths, problem.is_error) == (kind, tuple(map(str, paths)), False)
    assert all(str(path) in problem.message for path in paths)
    assert len(set(found.clusters)) == len(found.clusters) - 1


def test_merely_similar_pictures_are_not_copies(scene):
    picture, rng = scene(size=(64, 64)), np.random.default_rng(0)
    marked = picture.copy()
    marked[30:34, 30:34] ^= 128
    flat = [np.full((64, 64), level, np.uint8) for level in (0, 1, 2)]
    grainy = list(rng.integers(120, 123, (20, 64, 64), np.uint8))
    images = [picture, marked, picture // 2, picture[..., ::-1], *flat, *grainy]
    assert len(set(survey(open_dataset((images, [0] * len(images)))).clusters)) == len(images)


def test_a_fixed_camera_does_not_make_one_huge_cluster(scene):
    noise = np.random.default_rng(0).integers(0, 3, (300, 32, 48, 3), np.uint8)
    found = survey(open_dataset((scene() // 2 + noise, np.arange(300) % 2)))
    assert [problem.kind for problem in found.problems] == ["look_alikes"]
    assert len(set(found.clusters)) == 300


def test_parts_that_lie_alike_are_no_copies_but_a_compressed_picture_is(scene):
    grain = np.random.default_rng(0).normal(0, 4, (6, 128, 128, 1))
    parts = list((scene(size=(128, 128)) + grain).clip(0, 255).astype(np.uint8))
    Image.fromarray(parts[0]).save(copy := io.BytesIO(), "JPEG", quality=60)
    found = survey(open_dataset(([*parts, Image.open(copy)], [0] * 7)))
    assert found.clusters.tolist() == [0, 1, 2, 3, 4, 5, 0]


def test_copies_are_found_in_a_crowd_of_similar_frames(scene):
    generator = np.random.default_rng(0)
    frames = scene(size=(16, 16)) // 2 + generator.integers(0, 24, (2000, 16, 16, 3), np.uint8)
    copies = frames[:50] + (generator.random((50, 16, 16, 3)) < 0.1)
    found = survey(open_dataset((np.concatenate([frames, copies]), np.arange(2050) % 2)))
    assert found.clusters[2000:].tolist() == found.clusters[:50].tolist()
    assert len(set(found.clusters)) == 2000


def test_extra_bands_share_one_warning_that_names_the_composited_too(scene):
    images = [np.dstack([scene(seed), scene(9)[..., 0] // 2]) for seed in range(3)]
    images[2][0, 0, 3] = 255
    (problem,) = of_kind(survey(open_dataset((images, [0, 1, 1]))), "extra_band")
    assert problem.paths == ("images[0]", "images[1]")
    assert "images[2]" in problem.message


def test_groups_and_copies_join_into_clusters(tmp_path, write, scene):
    write("train/a/p1-0.png", "train/a/p2-0.png", "train/a/p3-0.png", "test/a/p3-1.png")
    write("train/a/p1-1.png", "train/a/p2-1.png", pixels=scene())
    found = survey(open_dataset(tmp_path, options=TableOptions(group_pattern=r"p\d")))
    assert found.clusters.tolist() == [0, 0, 0, 0, 1, 1]
    (leak,) = of_kind(found, "group_leak")
    assert_mentions(leak.message, "'p3'", "p3-0.png", "p3-1.png")


@pytest.mark.parametrize(
    ("files", "kind", "named"),
    [
        (["a/1.png", "b/1.png", "c/notes.txt"], "empty_class", "'c'"),
        (["a/1.png"], "one_class", "'a'"),
        (["train/a/1.png", "train/b/1.png", "test/c/1.png"], "unknown_class", "'c'"),
        (["test/a/1.png"], "no_training_images", "test"),
    ],
)
def test_what_would_stop_training_is_fatal(tmp_path, write, files, kind, named):
    write(*files)
    (problem,) = (
        problem for problem in survey(open_dataset(tmp_path)).problems if problem.is_error
    )
    assert problem.kind == kind
    assert named in problem.message


def test_tiny_and_imbalanced_classes_only_get_warnings():
    images = np.random.default_rng(0).random((101, 8, 8))
    found = survey(open_dataset((images, ["common"] * 100 + ["rare"])))
    assert [(p.kind, p.is_error) for p in found.problems] == [
        ("tiny_class", False),
        ("imbalance", False),
    ]


@pytest.mark.parametrize(
    ("darkest", "brightest", "dtype", "expected"),
    [
        (3, 900, np.uint16, (0, 1023)),
        (3, 4000, np.uint16, (0, 4095)),
        (3, 50000, np.uint16, (0, 65535)),
        (0.1, 0.6, np.float32, (0, 1)),
        (2, 250, np.float32, (0, 255)),
        (-1000, 3000, np.int16, (-1000, 3000)),
        (0, 2**-10, np.float64, (0, 2**-10)),
        (-5, -5, np.float32, (-5, 1)),
    ],
)
def test_one_range_is_chosen_from_the_training_split(darkest, brightest, dtype, expected):
    images = np.array([[[darkest, darkest]], [[darkest, brightest]]], dtype)
    glaring = np.full((1, 1, 2), 1e6)
    found = survey(open_dataset((images, [0, 1]), test=(glaring, [0])))
    assert found.value_range == expected
    assert [problem.paths for problem in of_kind(found, "out_of_range")] == [("test images[0]",)]


def test_typical_shape_reads_only_training_headers(tmp_path, write, monkeypatch):
    for name, shape in {"1.png": (10, 20), "2.jpg": (30, 40), "3.tif": (500, 600)}.items():
        write(f"train/a/{name}", pixels=np.zeros(shape, np.uint8))
    write("test/a/colour.png")
    (tmp_path / "train/a/empty.png").touch()
    monkeypatch.delattr(ImageFile.ImageFile, "load_prepare")
    assert typical_shape(open_dataset(tmp_path)) == (30, 40, 1)
    with refused("no_training_images", "empty.png"):
        typical_shape(open_dataset(([tmp_path / "train/a/empty.png"], ["a"])))


def test_a_minor_kind_gets_one_counted_note_and_the_rest_are_details(details):
    log_notices(Notice("duplicate", f"copy {name}", severity="minor") for name in "abc")
    assert [record.levelname for record in details.records] == ["INFO", "DEBUG", "DEBUG"]
    assert_mentions(details.messages[0], "copy a", 2)
    assert details.messages[1:] == ["copy b", "copy c"]


def test_warnings_are_a_few_per_kind_and_then_a_count(logged):
    problems = [Notice("leak", f"leak {i}") for i in range(10)]
    log_notices([*problems, Notice("unreadable", "fatal", severity="error")])
    assert logged.messages[:3] == ["leak 0", "leak 1", "leak 2"]
    (rest,) = logged.messages[3:]
    assert "7" in rest


@pytest.mark.parametrize("skip_bad", [False, True])
@pytest.mark.parametrize("any_readable", [False, True])
def test_skipping_is_suggested_only_where_it_would_help(skip_bad, any_readable):
    problems = [Notice("unreadable", "a.png", severity="error")]
    if skip_bad and any_readable:
        require_usable(problems, skip_bad=True)
        return
    with refused("unreadable", "a.png") as caught:
        require_usable(problems, skip_bad=skip_bad, any_readable=any_readable)
    assert ("skip_bad" in str(caught.value)) == any_readable


def test_digits_are_not_taken_for_copies(shared):
    dataset = open_dataset(shared / "data/mnist/t10k-images-idx3-ubyte.gz")
    assert len(set(survey(dataset).clusters)) == 10_000


def test_repeated_shots_of_a_tile_are_not_copies(shared):
    dataset = open_dataset(shared / "data/tiles")
    found = survey(dataset)
    assert (dataset.groups[dataset.rows("train")] != "").all()
    assert len(of_kind(found, "near_duplicate")) == len(found.problems) < 10
