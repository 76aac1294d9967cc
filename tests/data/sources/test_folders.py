import unicodedata

import pytest
from support import assert_mentions, link, refused

from partwise.data.files import find_images
from partwise.data.sources import open_dataset
from partwise.data.sources.options import TableOptions


def kinds(dataset):
    return [problem.kind for problem in dataset.problems]


def test_litter_is_ignored_at_any_depth(tmp_path, write, listed):
    litter = [".DS_Store", "._x.jpg", "Thumbs.db", ".ipynb_checkpoints/x.png", "__MACOSX/a/x.png"]
    write("a/1.JPG", "b/1.jfif", *(f"{at}{name}" for at in ("", "a/", "b/c/") for name in litter))
    dataset = open_dataset(tmp_path)
    assert listed(dataset) == [("a/1.JPG", "a", "train"), ("b/1.jfif", "b", "train")]
    assert not dataset.problems


def test_whatever_else_is_left_out_is_counted(tmp_path, write):
    write("train/a/1.png", "train/a/1.txt", "train/a/2.txt", "test/1.png", "masks/1.png")
    problems = {problem.kind: problem for problem in open_dataset(tmp_path).problems}
    assert problems.keys() == {"not_images", "unlabelled", "ignored_folder"}
    assert len(problems["not_images"].paths) == 2


@pytest.mark.parametrize(
    "names",
    [("train", "val", "test"), ("Training", "valid", "Testing"), ("TRAIN", "validation", "test")],
)
def test_split_folders_are_recognised(tmp_path, write, names):
    write(*(f"{name}/a/1.png" for name in names))
    dataset = open_dataset(tmp_path)
    assert dataset.splits.tolist() == ["train", "validation", "test"]
    assert all(name in dataset.layout for name in names)


@pytest.mark.parametrize(
    "files",
    [
        ["invalid/1.png", "valid/1.png"],
        ["invalid/day1/1.png", "valid/day1/1.png"],
        ["car/1.png", "train/1.png"],
        ["car/1.png", "train/1.png", "train/steam/1.png"],
    ],
)
def test_classes_named_like_splits_stay_classes(tmp_path, write, listed, files):
    write(*files)
    assert listed(open_dataset(tmp_path)) == [(file, file.split("/")[0], "train") for file in files]


@pytest.mark.parametrize("wrapper", ["photos/", "photos/photos/", "photos/train/", "train/train/"])
def test_wrappers_and_subfolders_change_nothing(tmp_path, write, listed, wrapper):
    write(f"{wrapper}a/1.png", f"{wrapper}b/day 1/1.png", "__MACOSX/photos/._1.png")
    assert [row[1:] for row in listed(open_dataset(tmp_path))] == [("a", "train"), ("b", "train")]


def test_links_are_followed_and_loops_end(tmp_path, write, listed):
    write("data/a/1.png", "elsewhere/1.png")
    link(tmp_path / "data/b", tmp_path / "elsewhere")
    link(tmp_path / "data/a/root", tmp_path / "data")
    link(tmp_path / "elsewhere/again", tmp_path / "elsewhere")
    link(tmp_path / "data/a/itself", tmp_path / "data/a/itself")
    paths = [path for path, _, _ in listed(open_dataset(tmp_path / "data"))]
    assert paths == ["data/a/1.png", "data/b/1.png"]


def test_classes_are_matched_by_name(tmp_path, write):
    write("train/a/1.png", "train/b/1.png", "test/b/1.png")
    dataset = open_dataset(tmp_path)
    assert dataset.labels[dataset.rows("test")].tolist() == [1]
    assert dataset.labels_for(["x", "y", "B"], dataset.rows("test")).tolist() == [2]
    with refused("unknown_class", "'a'"):
        dataset.labels_for(["x", "B"], dataset.rows("train"))


def test_classes_sort_naturally_and_keep_their_names(tmp_path, write):
    names = ("1", "2", "10", "=1+1", "big dog", "Ünï", "猫")
    write(*(f"{name}/{name}.png" for name in names))
    assert open_dataset(tmp_path).classes == names


@pytest.mark.parametrize("other", ["café", unicodedata.normalize("NFD", "Café")])
def test_spellings_of_one_class_merge_with_a_warning(tmp_path, write, other):
    write("train/Café/1.png", f"test/{other}/1.png")
    dataset = open_dataset(tmp_path)
    assert (dataset.classes, kinds(dataset)) == (("Café",), ["merged_spellings"])


def test_data_for_evaluation_only_opens(tmp_path, write, listed):
    write("test/a/1.png")
    assert listed(open_dataset(tmp_path)) == [("test/a/1.png", "a", "test")]
    assert listed(open_dataset(tmp_path / "test")) == [("test/a/1.png", "a", "train")]


@pytest.mark.parametrize("other", ["new", "new/test"])
def test_test_data_replaces_the_test_split(tmp_path, write, listed, other):
    write("old/train/a/1.png", "old/test/z/1.png", "new/train/y/1.png", "new/test/A/1.png")
    dataset = open_dataset(tmp_path / "old", test=tmp_path / other)
    assert dataset.classes == ("a",)
    assert listed(dataset) == [
        ("old/train/a/1.png", "a", "train"),
        ("new/test/A/1.png", "a", "test"),
    ]


@pytest.mark.parametrize(
    ("files", "source", "kind", "fact"),
    [
        ([], "", "no_images", "no images"),
        ([], "gone", "not_found", "gone"),
        (["1.png"], "", "no_images", "1 image"),
        (["1.png", "a.npz"], "", "no_images", "a.npz"),
        (["1.png", "labels.csv"], "", "bad_table", "labels.csv"),
        (["a/1.dng", "b/1.NEF"], "", "no_images", "DNG, NEF"),
        (["1.dng"], "", "no_images", "DNG"),
        (["a/1.txt", "b/1.txt"], "", "no_images", ".txt: 2"),
        (["1.png"], "1.png", "unknown_layout", "1.png"),
    ],
)
def test_no_data_gets_a_message(tmp_path, write, files, source, kind, fact):
    for file in files:
        write(file)
    with refused(kind, fact):
        open_dataset(tmp_path / source)


def test_too_many_classes_names_the_limit(tmp_path, write, monkeypatch):
    write("a/1.png", "b/1.png", "c/1.png")
    monkeypatch.setenv("PARTWISE_MAX_CLASSES", "2")
    with refused("too_many_classes", "3 classes", "PARTWISE_MAX_CLASSES"):
        open_dataset(tmp_path)


def test_groups_come_from_a_pattern(tmp_path, write):
    write("a/p1_left.png", "a/p1_right.png", "b/other.png", "b/p2_left.png")
    dataset = open_dataset(tmp_path, options=TableOptions(group_pattern=r"p(\d+)_"))
    assert (dataset.groups.tolist(), kinds(dataset)) == (["1", "1", "", "2"], ["ungrouped"])
    for pattern in ("(", "nowhere"):
        with refused("bad_group_pattern", "group_pattern", f"'{pattern}'"):
            open_dataset(tmp_path, options=TableOptions(group_pattern=pattern))


@pytest.mark.parametrize("source", ["", "train"])
def test_a_table_beside_the_folder_supplies_groups(tmp_path, write, source):
    write("train/a/1.png", "train/b/1.png")
    (tmp_path / "train.csv").write_text("path,label,group\ntrain/b/1.png,b,y\na/1.png,A,x\n")
    dataset = open_dataset(tmp_path / source)
    assert (dataset.groups.tolist(), kinds(dataset)) == (["x", "y"], [])


def test_a_table_that_disagrees_with_the_folders_is_reported(tmp_path, write):
    write("train/a/1.png", "train/b/1.png", "test/a/1.png")
    (tmp_path / "train.csv").write_text("path,label,group\ntrain/a/1.png,b,x\ngone.png,a,y\n")
    dataset = open_dataset(tmp_path)
    assert kinds(dataset) == ["label_mismatch", "ungrouped", "stray_rows"]
    assert dataset.problems[0].is_error
    assert_mentions(dataset.problems[0].message, "row 2", "'b'", "'a'")


def test_find_images_walks_folders_and_passes_files_on(tmp_path, write, logged):
    write("10.png", "2.png", "deep/er/1.png", "._2.png", "notes.txt", "deep/notes.txt")
    found = list(find_images([tmp_path / "gone.png", str(tmp_path)]))
    assert found == [tmp_path / name for name in ("gone.png", "2.png", "10.png", "deep/er/1.png")]
    (message,) = logged.messages
    assert_mentions(message, "2 files", ".txt")
