"""Which file a row of a table means. A label on the wrong image is worse than a refusal."""

from pathlib import Path

import pytest

from partwise.core.errors import InputError
from partwise.data.sources.corrections import read_table
from partwise.data.sources.options import TableOptions
from partwise.data.sources.tables.columns import Expectation
from partwise.data.sources.tables.reading import TableFile


@pytest.fixture
def located(tmp_path):
    """Each row's file below the data folder, or '?', and then the kinds of warning."""
    data = tmp_path / "data"

    def locate(files, rows, header="path,label", **options):
        for name in files.split(", "):
            (data / name).parent.mkdir(parents=True, exist_ok=True)
            (data / name).touch()
        lines = [row if "," in row else f"{row},x" for row in rows.split()]
        (data / "t.csv").write_text("\n".join([header, *lines]).replace("DATA", str(data)))
        table = TableFile(data / "t.csv", TableOptions(**options)).read(Expectation())
        found = (
            Path(f).relative_to(data).as_posix() if isinstance(f, str) else "?" for f in table.files
        )
        return " ".join([*found, *(problem.kind for problem in table.listing.problems)])

    return locate


@pytest.mark.parametrize("start", ["", "DATA/", "/old/", "D:\\old\\", "https://x.org/", "../in/"])
@pytest.mark.parametrize("inner", ["", "cat/"])
def test_a_row_in_a_missing_folder_never_takes_a_namesake(located, start, inner):
    files = [f"one/{inner}{name}.png" for name in "abc"]
    rows = [f"{start}{path}" for path in (*files[:2], f"two/{inner}c.png")]
    assert located(", ".join(files), " ".join(rows)) == f"{files[0]} {files[1]} ?"


CASES = {
    "most rows in the missing folder": (
        "one/a.png, one/b.png, one/c.png",
        "one/a.png two/b.png two/c.png",
        "one/a.png ? ?",
    ),
    "all rows in it": ("one/a.png, one/b.png", "two/a.png two/b.png", "? ?"),
    "all rows in another machine's folder": (
        "one/a.png, one/b.png",
        "/old/two/a.png /old/two/b.png",
        "one/a.png one/b.png guessed_paths",
    ),
    "folders that were poured into one": (
        "images/a.png, images/b.png",
        "/old/one/a.png /old/two/b.png",
        "images/a.png images/b.png guessed_paths",
    ),
    "two machines": (
        "img/a.png, img/b.png",
        "C:\\x\\img\\a.png /home/u/p/img/b.png",
        "img/a.png img/b.png guessed_paths",
    ),
    "a renamed top folder": (
        "photos/x/a.png, photos/y/b.png",
        "set/x/a.png,1 set/y/b.png,2",
        "photos/x/a.png photos/y/b.png guessed_paths",
    ),
    "a folder named upload": (
        "2023/a.png, 2024/a.png",
        "/srv/upload/2024/a.png /srv/upload/2023/a.png",
        "2024/a.png 2023/a.png",
    ),
    "escapes": ("img/a b.png, img/c.png", "img/a%20b.png img/c.png", "img/a b.png img/c.png"),
    "a row in another class's folder": (
        "x/1.png, x/2.png, x/3.png, y/1.png",
        "1.png,x 2.png,x 1.png,y 3.png,y",
        "x/1.png x/2.png y/1.png x/3.png guessed_paths",
    ),
    "a patient with one image": (
        "p/a.png, p/b.png, q/c.png, q/d.png, r/e.png",
        "a b c d e",
        "p/a.png p/b.png q/c.png q/d.png r/e.png",
    ),
    "a stray namesake": (
        "images/a.png, images/b.png, images/c.png, old/d.png",
        "a.png b.png c.png d.png",
        "images/a.png images/b.png images/c.png ?",
    ),
    "a stray namesake beside the table": (
        "images/a.png, images/b.png, images/c.png, a.png, d.png",
        "a.png b.png c.png d.png",
        "images/a.png images/b.png images/c.png ?",
    ),
    "a folder of copies": (
        "images/a.png, images/b.png, images/c.png, images/d.png, old/a.png, old/e.png, old/f.png",
        "a b c d e f",
        "images/a.png images/b.png images/c.png images/d.png old/e.png old/f.png guessed_paths",
    ),
    "two whole copies": ("raw/a.png, raw/b.png, cut/a.png, cut/b.png", "a.png b.png", "? ?"),
    "spread over unequal folders": (
        "p/a.png, p/b.png, p/c.png, p/d.png, q/e.png, q/f.png",
        "a b c d e f",
        "p/a.png p/b.png p/c.png p/d.png q/e.png q/f.png",
    ),
    "the label tells namesakes apart": (
        "all/x/1.png, all/x/2.png, all/x/3.png, all/y/1.png",
        "1.png,y 2.png,x 3.png,x",
        "all/y/1.png all/x/2.png all/x/3.png",
    ),
    "two paths for one file": (
        "a.png, b.png, c.png",
        "/p/a.png /p/b.png /p/c.png /q/c.png",
        "a.png b.png ? ? guessed_paths",
    ),
    "names that an upload changed": (
        "part A (1).jpg, part A (11).jpg, é.jpg",
        "/data/upload/1/0a1b2c3d-part_A_11.jpg /data/upload/1/0a1b2c3e-e.jpg",
        "part A (11).jpg é.jpg",
    ),
    "names that something else changed": (
        "a (1).jpg, a (2).jpg",
        "a_1.jpg a_2.jpg",
        "a (1).jpg a (2).jpg guessed_paths",
    ),
    "one similar name": ("a_1.jpg, a (2).jpg, b.jpg", "a_1.jpg a_2.jpg b.jpg", "a_1.jpg ? b.jpg"),
    "a date is no upload's prefix": (
        "20240501-a.jpg, b.jpg, 20240501-c.jpg",
        "20240501-a.jpg 20240501-b.jpg 20240501-c.jpg",
        "20240501-a.jpg ? 20240501-c.jpg",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_one_rule_explains_all_rows(located, case):
    files, rows, expected = CASES[case]
    assert located(files, rows) == expected


def test_the_user_can_say_that_a_folder_was_renamed(located, tmp_path):
    found = located("one/a.png, one/b.png", "two/a.png two/b.png", images=tmp_path / "data/one")
    assert found == "one/a.png one/b.png guessed_paths"


def test_a_gap_in_the_named_folder_moves_no_row_to_another(located, tmp_path):
    files = "crops/a.png, crops/b.png, a.png, b.png, c.png"
    assert located(files, "a b c", images=tmp_path / "data/crops") == "crops/a.png crops/b.png ?"


def test_two_columns_that_could_be_the_folder_are_a_question(located):
    files, rows = "0/1.png, 0/2.png, 1/1.png, 1/2.png", "0,1.png,0 1,1.png,1 0,2.png,1"
    assert located(files, rows, "folder,file,label") == "0/1.png 1/1.png 0/2.png"
    with pytest.raises(InputError) as refusal:
        located(files, rows, "site,file,label")
    assert refusal.value.kind == "ambiguous_columns"


@pytest.mark.parametrize(
    ("files", "header", "rows", "expected"),
    [
        ("p/1.png, q/1.png", "file,site,label", "1.png,q,x 1.png,p,y", "q/1.png p/1.png"),
        ("p/1.png", "file,site,label", "1.png,q,x 1.png,p,x", "? p/1.png"),
        ("p/1.png, p/2.png", "file,folder,label", "1.png,p,x 2.png,q,y", "p/1.png ?"),
        ("p/1.png, p/2.png", "file,folder,label", "1.png,q,x 2.png,q,y", "? ?"),
        ("1.png, p/1.png", "file,folder,label", "1.png,,x 1.png,p,y", "1.png p/1.png"),
        (
            "p/a/1.png, q/a/1.png",
            "site,camera,file,label",
            "q,a,1,x p,a,1,y",
            "q/a/1.png p/a/1.png",
        ),
        # A model's guess is no folder, though it is named like one.
        (
            "x/1.png, y/1.png",
            "file,label,guess",
            "1.png,x,y 1.png,y,y",
            "x/1.png y/1.png unused_column",
        ),
        # Nor is a split that the user made of the training folder.
        (
            "train/1.png, train/2.png",
            "file,label,split",
            "1,x,train 2,x,val",
            "train/1.png train/2.png",
        ),
    ],
)
def test_a_path_may_span_columns(located, files, header, rows, expected):
    assert located(files, rows, header) == expected


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("two/1.png", None),
        ("DATA/two/1.png DATA/two/2.png", None),
        ("/old/new/1.png /old/new/2.png", None),
        ("/old/new/cat/1.png", None),
        ("3.png", None),  # It is in both classes, and the new label doesn't say which is meant.
        ("/old/data/cat/1.png", "cat/1.png"),
        ("/old/photos/cat/1.png /old/photos/dog/3.png", "cat/1.png dog/3.png"),
        ("/old/data/cat/1.png dog/4.png", "cat/1.png dog/4.png"),
        ("1.png 2.png 5.png 4.png", "cat/1.png cat/2.png cat/5.png dog/4.png"),
    ],
)
def test_a_correction_finds_its_own_image_or_none(write, tmp_path, rows, expected):
    write(*(f"data/cat/{n}.png" for n in (1, 2, 3, 5)), "data/dog/3.png", "data/dog/4.png")
    data, table = tmp_path / "data", tmp_path / "fixes.csv"
    lines = [f"{row.replace('DATA', str(data))},dog" for row in rows.split()]
    table.write_text("\n".join(["path,label", *lines]))
    if expected is None:
        with pytest.raises(InputError) as refusal:
            read_table(table, data)
        assert refusal.value.kind == "not_found"
    else:
        assert [row.path for row in read_table(table, data)] == [
            str(data / name) for name in expected.split()
        ]
