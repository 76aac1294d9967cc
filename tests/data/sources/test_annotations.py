"""Masks and annotations in each format, as marks and as labels."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from support import assert_mentions, refused

import partwise
from partwise.data.sources.options import TableOptions
from partwise.data.spec import DataRequest, DataSpec

# The images are 40 × 20. In 1.png a scratch lies at x 4 to 12, y 2 to 8.
SCRATCH = np.pad(np.ones((6, 8), bool), ((2, 12), (4, 28)))
MASK, BLANK = SCRATCH.astype(np.uint8) * 255, np.zeros((20, 40), np.uint8)
CORNERS = [4, 2, 12, 2, 12, 8, 4, 8]
BOX = "0 0.2 0.25 0.2 0.3\n"
NAMES = {"data.yaml": "nc: 2\nnames: [scratch, no]\n"}


def coco(*entries, images=("1.png", "2.png"), width=40, height=20):
    return json.dumps(
        {
            "images": [
                {"id": id, "file_name": name, "width": width, "height": height}
                for id, name in enumerate(images)
            ],
            "categories": [{"id": 7, "name": "scratch"}, {"id": 8, "name": "pit"}],
            "annotations": [{"image_id": 0, "category_id": 7} | entry for entry in entries],
        }
    )


def voc(shape="<bndbox><xmin>5</xmin><ymin>3</ymin><xmax>12</xmax><ymax>8</ymax></bndbox>"):
    head = r"<filename>C:\old\1.png</filename><size><width>0</width><height>0</height></size>"
    return f"<annotation>{head}<object><name>scratch</name>{shape}</object></annotation>"


def cvat(first, second=""):
    images = (
        f'<image name="{n}.png" width="40" height="20">{content}</image>'
        for n, content in ((1, first), (2, second))
    )
    return f"<annotations><version>1.1</version>{''.join(images)}</annotations>"


def drawn(tag, **attributes):
    listed = " ".join(f'{name}="{value}"' for name, value in attributes.items())
    return {"annotations.xml": cvat(f'<{tag} label="scratch" {listed}/>')}


BOXED = coco({"bbox": [4, 2, 8, 6], "segmentation": []})
RUNS = [82, *[6, 14] * 7, 6, 572]
FORMATS = {
    "COCO box": {"annotations/all.json": BOXED},
    "COCO polygon": {"all.json": coco({"bbox": [0, 0, 1, 1], "segmentation": [CORNERS]})},
    "COCO runs": {"all.json": coco({"segmentation": {"size": [20, 40], "counts": RUNS}})},
    "COCO from Windows": {
        "all.json": "\ufeff" + coco({"bbox": [4, 2, 8, 6]}, images=[r"D:\x\1.PNG", r"D:\x\2.png"])
    },
    "COCO with captions": {
        "all.json": BOXED,
        "captions.json": coco({"image_id": 1, "caption": "a plate"}).replace("category_id", "id"),
    },
    "COCO panoptic": {"annotations/all.json": BOXED, "annotations/panoptic/1.png": MASK},
    "COCO with a padded name": {"all.json": BOXED.replace("scratch", " scratch ")},
    "COCO in UTF-16": {"all.json": BOXED.encode("utf-16")},
    "VOC": {"Annotations/1.xml": "\ufeff" + voc()},
    "VOC, renamed": {"images/first.xml": voc()},
    "VOC polygon": {
        "Annotations/1.xml": voc(
            "<polygon><x1>4</x1><y1>2</y1><x2>12</x2><y2>2</y2>"
            "<x3>12</x3><y3>8</y3><x4>4</x4><y4>8</y4></polygon>"
        )
    },
    "VOC and its copy in YOLO": {"images/1.xml": voc(), "labels/1.txt": "0 0.5 0.5 1 1"},
    "YOLO box": {"labels/1.txt": BOX, "labels/2.txt": "", **NAMES},
    "YOLO with old line ends": {"labels/1.txt": BOX, "data.yaml": "nc: 1\rnames: [scratch]\r"},
    "YOLO polygon": {"labels/1.txt": "0 .1 .1 .3 .1 .3 .4 .1 .4", **NAMES},
    "YOLO from Windows": {
        "images/1.txt": "\ufeff0 0,2 0,25 0,2 0,3 0,9\r\n\r\n",
        "images/classes.txt": "\ufeffscratch\r\npit\r\n",
    },
    "CVAT box": drawn("box", xtl=4, ytl=2, xbr=12, ybr=8),
    "CVAT turned box": drawn("box", xtl=5, ytl=1, xbr=11, ybr=9, rotation=90),
    "CVAT polygon": drawn("polygon", points="4,2;12,2;12,8;4,8"),
    "CVAT mask": drawn("mask", rle="1, 8" + ", 1, 8" * 5, left=3, top=2, width=9, height=6),
    "masks by class": {"masks/scratch/1_mask.png": MASK, "masks/scratch/2_mask.png": BLANK},
}


@pytest.fixture
def make(tmp_path, write):
    """Writes images, given as words, and other files, given as a mapping."""
    noise = np.random.default_rng(0)

    def make_files(images, files=None):
        for name in images.split():
            write(name, pixels=noise.integers(0, 255, (20, 40), np.uint8))
        for name, content in (files or {}).items():
            if isinstance(content, np.ndarray):
                write(name, pixels=content)
            else:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                data = content.encode() if isinstance(content, str) else content
                (tmp_path / name).write_bytes(data)
        return tmp_path

    return make_files


def opened(source, masks=None, normal=None, test=None, **options):
    table = TableOptions(**options)
    request = DataRequest(source, table, test=test, normal=normal, masks=masks, needs_marks=True)
    return DataSpec().open(request)[0]


def labels(dataset):
    return [dataset.given_label_of(row) for row in range(len(dataset))]


def areas(dataset):
    return [int(mark.draw().sum()) if mark else 0 for mark in dataset.marks or ()]


def messages(dataset):
    return {problem.kind: problem.message for problem in dataset.problems}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_labels_and_the_marks(make, name):
    dataset = opened(make("images/1.png images/2.png", FORMATS[name]))
    assert (labels(dataset), dataset.normal) == (["scratch", "good"], "good")
    assert np.array_equal(dataset.marks[0].draw(), SCRATCH)
    assert (dataset.marks[1], dataset.masks_given) == (None, False)
    assert messages(dataset).keys() <= {"unannotated"}


@pytest.mark.parametrize("name", ["COCO box", "VOC", "YOLO box", "CVAT box", "masks by class"])
def test_each_format_marks_class_folders_from_within_or_given(make, name):
    root = make("data/bad/1.png data/fine/2.png", {f"m/{k}": v for k, v in FORMATS[name].items()})
    given = opened(root / "data", root / "m")
    assert (labels(given), areas(given), given.masks_given) == (["bad", "fine"], [48, 0], True)
    make("", {f"data/{k}": v for k, v in FORMATS[name].items()})
    own = opened(root / "data")
    assert (own.classes, areas(own), own.masks_given) == (("bad", "fine"), [48, 0], False)
    assert opened(root / "data", "").marks is None


def test_compressed_runs(make):
    pytest.importorskip("pycocotools")
    runs = {"size": [20, 40], "counts": "b26>0000000000000^a0"}
    dataset = opened(make("1.png 2.png", {"a.json": coco({"segmentation": runs})}))
    assert np.array_equal(dataset.marks[0].draw(), SCRATCH)
    make("", {"a.json": coco({"segmentation": runs | {"size": [2, 4]}})})
    with refused("bad_annotations", "annotation 1"):
        opened(make(""))


def test_cvat_s_other_shapes(make):
    def mask(tag, **attributes):
        return opened(make("1.png 2.png", drawn(tag, **attributes))).marks[0].draw()

    assert mask("polyline", points="2,2;12,2;12,7").sum() == 14
    assert mask("points", points="2.5,3.5;20,9").nonzero()[1].tolist() == [2, 20]
    # Turned clockwise, its right end goes down.
    ellipse = mask("ellipse", cx=20, cy=10, rx=10, ry=2, rotation=45)
    assert ellipse[[15, 5], 25].tolist() == [True, False]


@pytest.mark.parametrize(
    "names",
    ["fond:0,0,0::\r\nscratch:128,0,0::\r\npit:0,128,0::", "background:::\nscratch:::\npit:::\n"],
)
def test_a_label_map_names_a_mask_s_colours(make, names):
    colours = SCRATCH[..., None] * np.uint8([128, 0, 0])
    colours[:10, 20:30] = (0, 128, 0)
    files = {"SegmentationClass/1.png": colours, "SegmentationObject/1.png": colours[..., ::-1]}
    files |= {"SegmentationClass/2.png": BLANK, "labelmap.txt": f"# label:color_rgb\n{names}"}
    root = make("JPEGImages/1.png JPEGImages/2.png", files)
    assert (labels(opened(root)), areas(opened(root))) == (["pit", "good"], [148, 0])
    assert np.array_equal(opened(root, multi_label=True).marks[0].of("scratch").draw(), SCRATCH)
    with refused("bad_annotations", "labelmap.txt", "'pit:green'"):
        opened(make("", {"labelmap.txt": "pit:green"}))


def test_tags_alone_are_classes_and_an_untagged_image_has_none(make):
    root = make("1.png 2.png 3.png", {"a.xml": cvat('<tag label="cat"/>', '<tag label="dog"/>')})
    dataset = opened(root / "a.xml")
    assert (labels(dataset), dataset.marks) == (["cat", "dog"], None)
    assert "3.png" in messages(dataset)["unlabelled"]


SPLIT = {
    "YOLO": (
        "images/train/1.png images/train/2.png images/val/1.png images/test/1.png",
        {"labels/train/1.txt": BOX, "labels/val/1.txt": "", **NAMES},
    ),
    "Roboflow": (
        "train/1.png train/2.png valid/1.png",
        {
            "train/_annotations.coco.json": BOXED,
            "valid/_annotations.coco.json": coco(images=["1.png"]),
        },
    ),
    "COCO": (
        "train2017/1.png train2017/2.png val2017/1.png test2017/1.png",
        {
            "annotations/instances_train2017.json": BOXED,
            "annotations/instances_val2017.json": coco(images=["1.png"]),
        },
    ),
    "VOC": (
        "VOC2012/JPEGImages/1.png VOC2012/JPEGImages/2.png VOC2012/JPEGImages/3.png",
        {
            "VOC2012/Annotations/1.xml": voc(""),
            "VOC2012/Annotations/3.xml": "<annotation/>",
            "VOC2012/SegmentationClass/1.png": MASK,
            "VOC2012/ImageSets/Main/train.txt": "1\n2\n",
            "VOC2012/ImageSets/Main/val.txt": "3\r\n",
        },
    ),
}


@pytest.mark.parametrize("name", SPLIT)
def test_splits_are_kept_and_one_without_annotations_is_left_out(make, name):
    dataset = opened(make(*SPLIT[name]))
    assert labels(dataset) == ["scratch", "good", "good"]
    assert dataset.splits.tolist() == ["train", "train", "validation"]
    assert areas(dataset) == [48, 0, 0]


def test_a_file_as_the_data_covers_only_its_own_images(make):
    root = make(*SPLIT["COCO"])
    dataset = opened(root / "annotations/instances_train2017.json")
    assert labels(dataset) == ["scratch", "good"]


def test_a_file_that_lists_good_parts_does_not_vouch_for_others(make):
    dataset = opened(make("1.png 2.png 3.png", {"a.json": BOXED}))
    assert len(dataset) == 2
    assert "3.png" in messages(dataset)["unlabelled"]


def test_the_largest_of_several_classes_is_the_label(make):
    pit = {"category_id": 8, "bbox": [20, 0, 10, 10]}
    root = make("1.png 2.png", {"a.json": coco({"bbox": [4, 2, 8, 6]}, pit)})
    dataset = opened(root)
    assert (labels(dataset), areas(dataset)) == (["pit", "good"], [148, 0])
    assert "multi_label" in messages(dataset)["several_labels"]
    several = opened(root, multi_label=True)
    assert labels(several) == ["pit|scratch", "none"]
    assert np.array_equal(several.marks[0].of("scratch").draw(), SCRATCH)


def test_good_parts_take_the_given_name_also_in_other_data(make):
    root = make("a/1.png a/2.png b/1.png b/2.png", {"a/1.txt": BOX, "b/2.txt": BOX})
    dataset, spec = DataSpec().open(DataRequest(root / "a", normal="fine"))
    assert labels(dataset) == ["0", "fine"]
    assert labels(spec.open(DataRequest(root / "b"), dataset.train_classes)[0]) == ["fine", "0"]


def test_a_few_empty_scenes_are_an_ordinary_class(make):
    root = make("1.png 2.png 3.png", {"1.txt": BOX, "2.txt": BOX})
    assert (opened(root).classes, opened(root).normal) == (("0", "good"), None)
    assert opened(root, normal="good").normal == "good"


@pytest.mark.parametrize("mask", ["outlines/1.png", "../outlines/1.png"])
def test_given_masks_label_a_flat_folder(make, mask):
    root = make("data/images/1.png data/images/2.png", {f"data/{mask}": MASK}) / "data"
    dataset = opened(root, (root / mask).parent)
    assert (labels(dataset), areas(dataset)) == (["defect", "good"], [48, 0])


def test_folders_are_overruled_on_request(make):
    root = make("monday/1.png friday/2.png", {"a.json": BOXED})
    assert opened(root).classes == ("friday", "monday")
    assert labels(opened(root, labels_from="annotations")) == ["good", "scratch"]


def test_a_mask_goes_to_the_image_in_the_same_folders(make):
    images = "d/train/a/1.png d/train/b/1.png d/test/a/1.png d/test/b/1.png"
    root = make(images, {"m/Training/b/1.png": MASK, "m/a/1.png": MASK, "m/b/9.png": MASK})
    dataset = opened(root / "d", root / "m")
    assert areas(dataset) == [0, 48, 0, 0]
    assert all(part in messages(dataset)["ambiguous_mask"] for part in ("1.png", "train", "test"))
    assert "9.png" in messages(dataset)["mask_without_image"]


def test_an_image_that_may_be_the_marked_one_is_not_taken_for_good(make):
    dataset = opened(make("1.png 1.bmp 2.png 3.png", {"1.txt": BOX, "2.txt": BOX}))
    assert labels(dataset) == ["0", "good"]
    assert "1.bmp" in messages(dataset)["ambiguous_mask"]


def test_masks_that_do_not_fit_are_named(make):
    files = {"m/1.png": MASK[::2, ::2], "m/2.png": MASK[:, :30], "m/3.png": ~MASK, "m/4.png": "?"}
    files |= {"m/5.png": MASK, "m/4.txt": "0 1.2 0.5 0.1 0.1"}
    files = {name.replace("m/", "m/masks/"): content for name, content in files.items()}
    root = make("d/a/1.png d/a/2.png d/b/3.png d/b/4.png d/ok/5.png", files)
    dataset = opened(root / "d", root / "m", normal="ok")
    assert [mark is not None for mark in dataset.marks] == [True, False, True, False, False]
    found = messages(dataset)
    assert_mentions(found["scaled_mask"], "1.png", "20 × 10")
    assert_mentions(found["mask_size"], "2.png", "30 × 20")
    assert_mentions(found["inverted_mask"], "3.png", "94%")
    assert "4.txt" in found["mask_outside"]
    assert "4.png" in found["unreadable_mask"]
    assert "5.png" in found["masked_normal"]


def test_masks_that_teach_nothing_are_named(make):
    images = "d/train/a/1.png d/train/b/2.png d/test/a/3.png d/test/a/4.png photos/1.png"
    root = make(images, {"m/2.png": BLANK, "m/3.png": MASK, "m/4.png": BLANK})
    found = messages(opened(root / "d", root / "m"))
    assert found.keys() == {"empty_mask", "no_training_masks"}
    assert str(root / "m/4.png") in found["empty_mask"]
    assert "2.png" not in found["empty_mask"]
    with refused("not_found", root / "photos/1.png", "shades"):
        opened(root / "d", root / "photos")


@pytest.mark.parametrize("ignores_exif", [False, True])
def test_a_mask_is_upright_whether_or_not_its_tool_followed_exif(make, ignores_exif):
    upright = np.rot90(SCRATCH, -1)
    root = make("d/a/2.png d/b/3.png", {"m/1.png": SCRATCH if ignores_exif else upright})
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(root / "d/a/2.png").save(root / "d/a/1.jpg", exif=exif)
    assert np.array_equal(opened(root / "d", root / "m").marks[0].draw(), upright)


@pytest.mark.parametrize(
    ("files", "facts"),
    [
        ({"a.json": BOXED[:-5]}, ("a.json", "COCO")),
        ({"a.json": coco({"image_id": 5})}, ("annotation 1", "id 5")),
        ({"a.json": coco({"bbox": [4, 2, "x", 6]})}, ("annotation 1", "'x'")),
        (
            {"a.json": coco({"segmentation": {"size": [20, 40], "counts": [3]}})},
            ("annotation 1", "run lengths"),
        ),
        ({"1.xml": voc(), "2.xml": ""}, ("2.xml", "XML")),
        ({"1.xml": voc("<bndbox/>")}, ("1.xml", "'xmin'")),
        ({"1.txt": BOX + "0 4 2 8 6"}, ("1.txt, line 2", "0 to 1")),
        ({"1.txt": "2" + BOX[1:], **NAMES}, ("1.txt, line 1", "class 2")),
        ({"1.txt": BOX, "data.yaml": "names: [a"}, ("data.yaml", "YAML")),
        ({"a.xml": "<annotations><track/></annotations>"}, ("a.xml", "CVAT for images")),
    ],
)
def test_damaged_annotations_are_named(make, files, facts):
    with refused("bad_annotations", *facts):
        opened(make("1.png 2.png", files))


def test_annotations_of_other_images_are_refused(make):
    with refused("not_found", "9.png", "`images`"):
        opened(make("1.png 2.png", {"a.json": coco(images=["9.png"])}))


def test_damaged_annotations_that_nobody_asked_for_are_only_a_warning(make):
    root = make("a/1.png b/2.png", {"a.json": BOXED[:-5], "other.json": "{}"})
    assert "a.json" in messages(opened(root))["ignored_annotations"]
    kinds = {"a.json": "bad_annotations", "other.json": "unknown_layout", "x": "not_found"}
    for masks, kind in kinds.items():
        with refused(kind, root / masks):
            opened(root, root / masks)


@pytest.mark.parametrize(
    ("table", "masks"),
    [
        ("path,label,mask\n1.png,bad,masks\\1.png\n2.png,fine,\n", None),
        ("photo,verdict,Mask path\n1.png,bad,1.png\n2.png,fine,NA\n", None),
        ("photo,outline,verdict\n1.png,C:\\x\\masks\\1.png,bad\n2.png,,fine\n", "Outline"),
    ],
)
def test_a_table_s_column(make, table, masks):
    root = make("images/1.png images/2.png", {"masks/1.png": MASK, "t.csv": table})
    for source in (root, root / "t.csv"):
        dataset = opened(source, masks)
        assert (labels(dataset), areas(dataset)) == (["bad", "fine"], [48, 0])
        assert (dataset.masks_given, dataset.problems) == (bool(masks), ())


def test_a_table_of_masks_needs_no_labels_but_all_its_masks(make):
    root = make("1.png 2.png", {"m/1.png": MASK, "t.csv": "image,mask\n1.png,m/1.png\n2.png,\n"})
    assert labels(opened(root / "t.csv")) == ["defect", "good"]
    columns = {"image": [root / "1.png", root / "2.png"], "mask": [root / "m/1.png", None]}
    assert labels(opened(columns)) == ["defect", "good"]
    (root / "m/1.png").unlink()
    with refused("not_found", "row 2", "'m/1.png'"):
        opened(root / "t.csv")


def test_marks_stay_with_their_images_through_corrections_and_test_images(make):
    images = "d/a/1.png d/b/2.png t/a/3.png t/b/4.png new/5.png"
    root = make(images, {"m/2.png": MASK, "m/3.png": MASK[::-1] | MASK, "m/5.png": MASK})
    corrections = {root / "new/5.png": "a", root / "d/b/2.png": "a"}
    request = DataRequest(root / "d", test=root / "t", corrections=corrections, masks=root / "m")
    assert areas(DataSpec().open(request)[0]) == [0, 48, 96, 0, 48]


def test_the_masks_are_remembered_until_they_are_unset_or_gone(make):
    root = make("d/a/1.png d/b/2.png", {"d/drawn/1.png": MASK})
    spec = DataSpec().open(DataRequest(root / "d", masks=root / "d/drawn"))[1]

    def again(source=None, masks=None):
        return spec.open(DataRequest(source, masks=masks, needs_marks=True), as_training=True)

    assert (areas(again()[0]), again()[0].masks_given) == ([48, 0], True)
    assert again(shutil.copytree(root / "d", root / "e"))[1].masks == str(root / "e/drawn")
    assert str(root) not in repr(spec.without_paths())
    shutil.rmtree(root / "d/drawn")
    assert "drawn" in messages(again()[0])["unused_option"]
    assert (again(masks="")[0].problems, again(masks="")[1].masks) == ((), "")


def test_check_counts_the_marked_images(make, run):
    root = make("d/a/1.png d/b/2.png", {"m/1.png": MASK})
    assert partwise.check(root / "d").marked is None
    lines = run("check", root / "d", "--masks", root / "m").stdout.splitlines()
    assert ["class", "train", "marked"] in [line.split() for line in lines]
    assert ["a", "1", "1"] in [line.split() for line in lines]
