import pytest
from support import assert_mentions, refused

from partwise import TableOptions
from partwise.data.sources import open_dataset
from partwise.data.sources.corrections import given_corrections


@pytest.fixture
def data(write, tmp_path):
    write("data/007/p1-a.png", "data/007/p1-b.png", "data/crack/p2-c.png", "data/crack/p3-d.png")
    write("new/p2-é.png", "new/p4-f.png")
    return tmp_path / "data"


def corrected(data, text, encoding="utf-8", **options):
    (table := data.parent / "fixes.csv").write_bytes(text.encode(encoding))
    corrections = given_corrections(table, data, None)
    return open_dataset(data, options=TableOptions(**options), corrections=corrections)


def labels(dataset):
    names = (dataset.images.name(row)[-5] for row in range(len(dataset)))
    return {name: dataset.classes[label] for name, label in zip(names, dataset.labels, strict=True)}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("path,label\n007/p1-a.png,crack\nnew/p2-é.png,007\nnew/p4-f.png,\n", "utf-8"),
        (
            "Path;Label;given\r\ndata\\007\\p1-a.png; Crack ;7\r\nnew\\p2-é.png;7;\r\nx.png;;\r\n",
            "cp1252",
        ),
    ],
)
def test_a_table_relabels_and_adds_however_a_spreadsheet_saved_it(data, text, encoding):
    dataset = corrected(data, text, encoding, group_pattern="p[0-9]")
    assert labels(dataset) == {"a": "crack", "b": "007", "c": "crack", "d": "crack", "é": "007"}
    assert (dataset.splits[-1], dataset.groups[-1]) == ("train", "p2")


def test_a_new_label_for_a_test_image_is_said_to_teach_nothing(write, tmp_path, logged):
    write("data/train/a/1.png", "data/train/b/2.png", "data/test/a/3.png")
    corrected(tmp_path / "data", "path,label\ntrain/a/1.png,b\n")
    assert "WARNING" not in logged.text
    corrected(tmp_path / "data", "path,label\ntest/a/3.png,b\n")
    assert_mentions(logged.text, "WARNING", "1 test image")


def test_a_class_can_be_renamed_and_a_slip_is_pointed_out(data):
    dataset = corrected(data, "path,label\ncrack/p2-c.png,carck\ncrack/p3-d.png,carck\n")
    assert dataset.classes == ("007", "carck")
    assert dataset.problems[-1].kind == "new_class"
    assert_mentions(dataset.problems[-1].message, "'carck'", "2 images", "'crack'")


@pytest.mark.parametrize(
    ("rows", "kind", "facts"),
    [
        ("new/p4-f.png,\n", "bad_table", ("fixes.csv", "'label'")),
        ("new/p4-f.png,Unlabeled\n", "bad_table", ("fixes.csv", "'label'")),
        ("new/p4-f.png,007\nnew/gone.png,007\n", "not_found", ("row 3", "gone.png")),
        (
            "007/p1-a.png,007\ndata/007/p1-a.png,crack\n",
            "bad_table",
            ("p1-a.png", "'007'", "'crack'"),
        ),
        ("images[3],007\n", "not_found", ("images[3]",)),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(data, rows, kind, facts):
    with refused(kind, *facts):
        corrected(data, "path,label\n" + rows)
