"""Folders as Kaggle, Roboflow, Hugging Face, Label Studio and MVTec ship them."""

import json
import os

import numpy as np
import pytest
from support import assert_mentions, refused

from partwise.core.errors import InputError
from partwise.data.sources import open_dataset
from partwise.data.sources.options import KINDS_READ, TableOptions

MASK = np.pad(np.full((8, 8), 255, np.uint8), 12)


@pytest.fixture
def folder(tmp_path, write):
    """Opens a folder of images, given as words, and of text files, given as a mapping."""

    def open_folder(images="", texts=None, at="", normal=None, **options):
        for name in images.split():
            write(name)
        for name, text in (texts or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        return open_dataset(tmp_path / at, options=TableOptions(**options), normal=normal)

    return open_folder


@pytest.fixture
def summary(listed):
    return lambda dataset: ", ".join(" ".join(row) for row in listed(dataset))


def messages(dataset):
    return {problem.kind: problem.message for problem in dataset.problems}


def task(image, choice):
    result = {"from_name": "quality", "type": "choices", "value": {"choices": [choice]}}
    annotations = [{"result": [], "was_cancelled": True}, {"result": [result]}]
    return {"id": 1, "data": {"image": image}, "annotations": annotations}


EXPORTS = {
    "Kaggle": (
        "train_images/1.png train_images/2.png test_images/1.png",
        {
            "train.csv": "id_code,diagnosis\n1,a\n2,b\n",
            "test.csv": "id_code,width\n1,48\n",
            "sample_submission.csv": "id_code,diagnosis\n1,a\n",
        },
        "train_images/1.png a train, train_images/2.png b train",
        {"unlabelled", "not_images", "ignored_table"},
    ),
    "Kaggle, zipped twice": (
        "train/train/p.png train/train/q.png test/test/p.png",
        {"train.csv": "id,has_cactus\np.png,0\nq.png,1\n"},
        "train/train/p.png 0 train, train/train/q.png 1 train",
        {"unlabelled"},
    ),
    "Kaggle, in parts": (
        "HAM_images_part_1/p.png HAM_images_part_2/q.png",
        {"metadata.csv": "image_id,dx\np,a\nq,b\n"},
        "HAM_images_part_1/p.png a train, HAM_images_part_2/q.png b train",
        set(),
    ),
    "Kaggle, a table for each split": (
        "images/p.png images/q.png images/r.png",
        {"train.csv": "id,label\np,a\nq,b\n", "test.csv": "id,label\nr,b\n"},
        "images/p.png a train, images/q.png b train, images/r.png b test",
        set(),
    ),
    "Kaggle, long names of splits": (
        "seg_train/seg_train/a/1.png seg_test/seg_test/a/2.png seg_pred/seg_pred/3.png",
        {},
        "seg_train/seg_train/a/1.png a train, seg_test/seg_test/a/2.png a test",
        {"ignored_folder"},
    ),
    "a table for the test split alone": (
        "Train/0/p.png Train/1/q.png Test/r.png",
        {"Test.csv": "Width,ClassId,Path\n48,1,Test/r.png\n"},
        "Train/0/p.png 0 train, Train/1/q.png 1 train, Test/r.png 1 test",
        set(),
    ),
    "Tiny ImageNet": (
        "train/a/images/p.png train/b/images/q.png val/images/r.png test/images/s.png",
        {"val/val_annotations.txt": "r.png\tb\t0\t0\t9\t9\n"},
        "train/a/images/p.png a train, train/b/images/q.png b train, val/images/r.png b validation",
        {"unlabelled"},
    ),
    "Roboflow": (
        "train/p.png train/q.png valid/p.png",
        {
            "train/_classes.csv": "filename, a, b\np.png, 1, 0\nq.png, 0, 1\n",
            "valid/_classes.csv": "filename, a, b\np.png, 0, 1\n",
        },
        "train/p.png a train, train/q.png b train, valid/p.png b validation",
        set(),
    ),
    "Hugging Face": (
        "data/train/p.png data/test/p.png",
        {
            "data/train/metadata.jsonl": '{"file_name": "p.png", "label": 0}\n',
            "data/test/metadata.jsonl": '{"file_name": "p.png", "label": 0}\n',
        },
        "data/train/p.png 0 train, data/test/p.png 0 test",
        set(),
    ),
    "Hugging Face, one table": (
        "train/p.png test/q.png",
        {"metadata.csv": "file_name,label\ntrain/p.png,a\ntest/q.png,b\n"},
        "train/p.png a train, test/q.png b test",
        set(),
    ),
    "Hugging Face, captions beside classes": (
        "a/p.png a/q.png b/r.png",
        {"metadata.csv": "file_name,text\na/p.png,one\na/q.png,two\nb/r.png,three\n"},
        "a/p.png a train, a/q.png a train, b/r.png b train",
        {"not_images"},
    ),
    "Label Studio, CSV": (
        "photos/p.png photos/q.png",
        {
            "project-1.csv": "annotation_id,annotator,id,image,lead_time,quality\n"
            "5,1,1,/data/upload/1/0a1b2c3d-p.png,2.5,a\n"
            "6,1,2,/data/local-files/?d=photos%2Fq.png,1.5,b\n"
        },
        "photos/p.png a train, photos/q.png b train",
        set(),
    ),
    "Label Studio, JSON": (
        "p.png q.png",
        {"p.json": json.dumps([task("s3://x/p.png", "a"), task("s3://x/q.png", "b")], indent=1)},
        "p.png a train, q.png b train",
        set(),
    ),
    "a table in each batch": (
        "batch1/p.png batch2/p.png",
        {"batch1/labels.csv": "p.png,a\n", "batch2/labels.csv": "p.png,b\n"},
        "batch1/p.png a train, batch2/p.png b train",
        set(),
    ),
    "a table in a folder of its own": (
        "images/p.png",
        {"labels/all.csv": "p.png,a\n"},
        "images/p.png a train",
        set(),
    ),
    "folds": (
        "fold1/a/1.png fold1/b/1.png fold2/a/1.png fold2/b/1.png",
        {},
        "fold1/a/1.png a train, fold1/b/1.png b train, "
        "fold2/a/1.png a train, fold2/b/1.png b train",
        set(),
    ),
    "splits inside classes": (
        "a/train/1.png a/test/1.png b/train/1.png",
        {},
        "a/test/1.png a test, a/train/1.png a train, b/train/1.png b train",
        set(),
    ),
    "CVAT, with images that have no label": (
        "a/1.png b/1.png no_label/1.png Unlabeled_photos_2/1.png needs_labeling/1.png",
        {},
        "a/1.png a train, b/1.png b train",
        {"unlabelled"},
    ),
    "MVTec AD 2": (
        "train/good/1.png test_public/good/1.png test_public/bad/1.png test_private/1.png",
        {},
        "train/good/1.png good train, test_public/bad/1.png bad test, "
        "test_public/good/1.png good test",
        {"unlabelled"},
    ),
    "results beside the splits": (
        "train/a/1.png train/b/1.png test_results/plots/1.png",
        {},
        "train/a/1.png a train, train/b/1.png b train",
        {"ignored_folder"},
    ),
    "CUB": (
        "images/a/p.png images/b/q.png",
        {
            "images.txt": "1 a/p.png\n2 b/q.png\n",
            "train_test_split.txt": "1 0\n2 1\n",
            "parts/parts.txt": "1 beak\n",
        },
        "images/a/p.png a train, images/b/q.png b train",
        {"ignored_split", "ignored_folder", "not_images"},
    ),
    "Food-101": (
        "images/a/p.png images/b/q.png",
        {"meta/train.txt": "a/p\n", "meta/test.txt": "b/q\n"},
        "images/a/p.png a train, images/b/q.png b train",
        {"ignored_split", "ignored_folder"},
    ),
    "a split in a class's name": (
        "bad/1.png good/1.png good_(test)/1.png",
        {},
        "bad/1.png bad train, good/1.png good train, good_(test)/1.png good test",
        {"split_in_name"},
    ),
    "a split in every class's name": (
        "test-ng/1.png test-ok/1.png train-ng/1.png train-ok/1.png",
        {},
        "test-ng/1.png ng test, test-ok/1.png ok test, "
        "train-ng/1.png ng train, train-ok/1.png ok train",
        {"split_in_name"},
    ),
    "images beside annotations": (
        "images/a/1.png images/b/1.png",
        {"annotations/a/1.xml": ""},
        "images/a/1.png a train, images/b/1.png b train",
        {"ignored_folder"},
    ),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_exports_are_read_as_they_come(folder, summary, export):
    images, texts, expected, kinds = EXPORTS[export]
    dataset = folder(images, texts)
    assert (summary(dataset), messages(dataset).keys()) == (expected, kinds)


@pytest.mark.parametrize(
    "classes",
    [
        ("cat_images", "dog_images"),
        ("class_0_images", "class_1_images"),
        ("freight_train", "test_tube"),
        ("bad_part", "good_part"),
        ("mask", "no_mask"),
        ("caps", "labels"),
        ("label", "no_label"),
        ("missing_label", "torn_label"),
        ("day3", "day5"),
    ],
)
def test_classes_that_only_resemble_something_else_get_no_warning(folder, classes):
    dataset = folder(" ".join(f"{name}/1.png" for name in classes))
    assert (dataset.classes, dataset.problems) == (classes, ())


@pytest.mark.parametrize(
    ("images", "texts", "kind", "fact"),
    [
        ("part1/1.png part2/1.png", {}, "doubtful_classes", "'part1', 'part2'"),
        ("x/a/1.png x/b/1.png y/a/1.png y/b/1.png", {}, "doubtful_classes", "='subfolders'"),
        ("train/1.png test/1.png car/1.png", {}, "splits_as_classes", "'train'"),
        ("x/p.png x/q.png y/r.png", {"t.csv": "p,a\nq,b\nr,a\n"}, "ignored_table", "t.csv"),
        ("x/p.png x/q.png y/r.png", {"x/t.csv": "p,a\nq,b\nq,b\n"}, "ignored_table", "t.csv"),
        (
            "x/p.png y/q.png",
            {"t.csv": "shift,id,result\nx,p,a\ny,q,b\n"},
            "ignored_table",
            "t.csv",
        ),
        ("x/p.png y/q.png", {"t.csv": "id,label,group\np,x,1\nq,y,1\n"}, "ignored_table", "groups"),
    ],
)
def test_folders_that_may_be_classes_warn_of_the_other_reading(folder, images, texts, kind, fact):
    dataset = folder(images, texts)
    assert set(dataset.classes) == {image.split("/")[0] for image in images.split()}
    assert_mentions(messages(dataset)[kind], fact, "labels_from='folders'")
    confirmed = folder(labels_from="folders")
    assert (confirmed.classes, kind in messages(confirmed)) == (dataset.classes, False)


def test_folders_that_the_user_calls_classes_stay_classes(folder):
    classes = ("good", "good_test", "unsorted")
    dataset = folder(" ".join(f"{name}/1.png" for name in classes), labels_from="folders")
    assert (dataset.classes, dataset.problems) == (classes, ())


def test_subfolders_can_be_named_as_the_classes(folder, summary):
    dataset = folder("x/a/1.png y/b/1.png", labels_from="subfolders")
    assert summary(dataset) == "x/a/1.png a train, y/b/1.png b train"


def test_predictions_never_overrule_the_folders(folder, summary):
    table = {"predictions.csv": "path,label\npart1/p.png,part2\npart2/q.png,part2\n"}
    dataset = folder("part1/p.png part2/q.png", table)
    assert summary(dataset) == "part1/p.png part1 train, part2/q.png part2 train"


@pytest.mark.parametrize(
    ("images", "texts", "kind", "facts"),
    [
        ("train/1.png test/1.png", {}, "no_images", ("'train'", "labels_from='folders'")),
        ("images/1.png masks/1.png", {}, "no_images", ("1 image", "`normal`")),
        (
            "train/images/1.png val/images/1.png",
            {"train/labels/1.txt": ""},
            "no_images",
            ("1 image",),
        ),
        (
            "x/train/a/1.png x/test/a/1.png y/train/a/1.png",
            {},
            "ambiguous_layout",
            (f"{os.sep}x", "labels_from='folders'"),
        ),
        (
            "p.png q.png",
            {"one.csv": "p,a\nq,b\n", "two.csv": "p,b\n"},
            "ambiguous_layout",
            ("one.csv", "two.csv"),
        ),
        (
            "part1/p.png part2/q.png",
            {"t.csv": "id,x,y\np,a,b\nq,c,d\n"},
            "ambiguous_columns",
            ("label_column", "labels_from='folders'"),
        ),
        (
            "train/p.png test/q.png",
            {"train.csv": 'p,"a\n', "test.csv": "q,a\n"},
            "bad_table",
            ("train.csv, row 1", "quote"),
        ),
        ("", {"data/train-0.parquet": ""}, "no_images", ("`datasets`",)),
    ],
)
def test_folders_that_are_no_classes_are_refused_with_a_way_out(folder, images, texts, kind, facts):
    with refused(kind, *facts):
        folder(images, texts)


BOXES = [{"image": "p.png", "annotations": [{"label": "a", "coordinates": {"x": 1}}]}]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("createml.json", json.dumps(BOXES)),
        ("labelme.json", json.dumps({"version": "5", "shapes": BOXES, "imagePath": "p.png"})),
        ("via.json", json.dumps({"p.png99": {"filename": "p.png", "regions": []}})),
        ("boxes.csv", 'image,label\np.png,"[{""x"": 1}]"\n'),
        ("labels.h5", "\x89HDF\0\0"),
        ("labels.db", "SQLite format 3\0"),
    ],
)
@pytest.mark.parametrize("is_named", [False, True])
def test_other_tools_files_are_refused_as_a_kind_that_is_not_read(folder, name, text, is_named):
    with pytest.raises(InputError) as caught:
        folder("images/p.png", {name: text}, at=name * is_named)
    assert caught.value.kind in ("no_images", "unknown_layout", "ambiguous_columns")
    assert_mentions(str(caught.value), name, KINDS_READ)


def test_a_flat_folder_points_to_the_table_beside_it(folder):
    with refused("no_images", "train.csv"):
        folder("train_images/p.png", {"train.csv": "p,a\n"}, at="train_images")


def test_an_image_missing_from_its_split_is_not_taken_from_another(folder):
    dataset = folder("train/p.png test/q.png", {"train/labels.csv": "p.png,a\nq.png,b\n"})
    with refused("not_found", "row 2", "q.png"):
        dataset.images.read(1)


def test_labels_in_names_are_offered_and_read(folder, listed):
    names = "train/cat.1.jpg train/cat.2.jpg train/old_dog_1.jpg train/2_old_dog.jpg test1/1.jpg"
    with refused("no_images", "'cat'", "labels_from='names'"):
        folder(names)
    dataset = folder(labels_from="names")
    assert [row[1] for row in listed(dataset)] == ["old_dog", "cat", "cat", "old_dog"]
    assert_mentions(messages(dataset)["unlabelled"], "1 image", "test1")


def test_an_unsorted_validation_folder_is_no_class(folder):
    dataset = folder("train/a/1.png train/b/1.png val/images/1.png")
    assert dataset.classes == ("a", "b")
    assert f"val{os.sep}images" in messages(dataset)["unlabelled"]


@pytest.mark.parametrize(
    "mask", ["{}/1_mask.png", "{}/mask-1.png", "{}/1.png", "{}/masks/1.png", "masks/{}/1.png"]
)
def test_masks_are_left_out_and_counted(folder, write, summary, mask):
    write(mask.format("a"), mask.format("b"), pixels=MASK)
    dataset = folder("a/1.jpg b/1.jpg")
    assert (summary(dataset), dataset.classes) == ("a/1.jpg a train, b/1.jpg b train", ("a", "b"))
    assert "2 masks" in messages(dataset)["masks"]


def test_what_may_be_masks_is_kept_with_a_warning(folder, write):
    write("b/mask_7.png", pixels=MASK)
    dataset = folder("a/ann.jpg b/ann_mask.jpg")
    assert len(dataset) == 3
    assert "2 files" in messages(dataset)["possible_masks"]


@pytest.mark.parametrize("normal", [None, "good"])
def test_a_product_in_mvtecs_layout(folder, write, summary, tmp_path, normal):
    mask = write("screw/ground_truth/bent/0_mask.png", pixels=MASK)
    images = "screw/train/good/0.png screw/test/good/0.png screw/test/bent/0.png"
    dataset = folder(images, normal=normal)
    assert summary(dataset) == (
        "screw/train/good/0.png good train, "
        "screw/test/bent/0.png bent test, screw/test/good/0.png good test"
    )
    assert dataset.problems == ()
    assert dataset.layout.endswith("with masks in ground_truth/")
    assert dataset.annotations[str(tmp_path / "screw/test/bent/0.png")][0].file == mask


@pytest.mark.parametrize(
    ("images", "at", "normal"),
    [
        ("1.png 2.png", "", "ok"),
        ("parts/1.png parts/2.png", "", "ok"),
        ("ok/monday/1.png ok/tuesday/1.png", "", "ok"),
        ("ok/monday/1.png ok/tuesday/1.png", "ok", "ok"),
        ("images/1.png images/2.png masks/1.png", "", "ok"),
        ("train/1.png train/2.png test/1.png", "", "ok"),
        ("ok/1.png ok/2.png", "ok", None),
    ],
)
def test_images_of_one_class(folder, images, at, normal):
    dataset = folder(images, at=at, normal=normal)
    assert (dataset.classes, dataset.splits.tolist()) == (("ok",), ["train", "train"])


def test_the_normal_class_never_labels_other_images(folder, summary, write, tmp_path):
    dataset = folder("d/train/1.png d/test/bent/1.png", at="d", normal="ok")
    assert summary(dataset) == "d/train/1.png ok train, d/test/bent/1.png bent test"
    assert folder("e/a/1.png e/b/1.png", at="e", normal="ok").classes == ("a", "b")
    with refused("no_images", tmp_path / "new"):
        open_dataset(tmp_path / "d", test=write("new/1.png").parent, normal="ok")


def test_folders_too_deep_name_the_limit(folder, monkeypatch):
    monkeypatch.setenv("PARTWISE_MAX_FOLDER_DEPTH", "3")
    assert len(folder("a/x/x/1.png b/1.png")) == 2
    with refused("too_deep", "4 folders", "PARTWISE_MAX_FOLDER_DEPTH"):
        folder("a/x/x/x/1.png")


def test_the_command_line_passes_the_options_on(run, write, tmp_path):
    for number in range(4):
        write(f"{'ab'[number % 2]}.{number}.png")
    assert "--labels-from names" in run("check", tmp_path, status=2).output
    found = json.loads(run("check", tmp_path, "--labels-from", "names", "--json").stdout)
    assert found["classes"] == {"a": 2, "b": 2}
    (table := tmp_path / "t.csv").write_text("a.0.png,да\nb.1.png,нет\n", encoding="cp1251")
    found = json.loads(run("check", table, "--encoding", "cp1251", "--json").stdout)
    assert found["classes"] == {"да": 1, "нет": 1}
