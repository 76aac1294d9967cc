import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from partwise import InputError
from partwise.analysis.review.corrections_file import CorrectionsFile
from partwise.analysis.review.tables import write_review
from partwise.data.sources.corrections import read_table

NAMES = st.text(st.sampled_from([*"'\"=,;\\n \t\r\n\u202e\u200c\u3000\udc80"]), min_size=1)


def label(file, image, text):
    with file.editing() as table:
        table.set_label(str(image), text)


@given(NAMES, NAMES)
def test_any_label_of_any_missing_image_comes_back_exactly(tmp_path, name, text):
    (path := tmp_path / "corrections.csv").unlink(missing_ok=True)
    label(CorrectionsFile(path), f"/gone/{name}", text)
    assert list(CorrectionsFile(path).read().values()) == [(f"/gone/{name}", text, "")]


@pytest.mark.parametrize(
    ("mark", "newline", "encoding"),
    [(",", "\n", "utf-8"), (";", "\r\n", "cp1252"), ("\t", "\r\n", "utf-16")],
)
def test_a_label_changes_nothing_but_its_own_cell(tmp_path, write, mark, newline, encoding):
    image, path = write("data/a.png"), tmp_path / "corrections.csv"
    lines = [
        "Line 3",
        "group,Label,Path,note",
        "p1,,a.png,",
        "",
        '"p2",rosé,gone.png,"two',
        'lines"',
    ]
    lines += ["p3,,later.png,=1+1"]

    def content(lines):
        return newline.join([*lines, ""]).replace(",", mark).encode(encoding)

    path.write_bytes(content(lines))
    file = CorrectionsFile(path, tmp_path / "data")
    label(file, image, "bar")
    label(file, "/new.png", "ring")
    assert path.read_bytes() == content(
        [*lines[:2], "p1,bar,a.png,", *lines[3:], ",ring,/new.png,"]
    )
    assert file.read()[str(image)] == (str(image), "bar", "p1")
    label(file, image, None)
    label(file, "/new.png", None)
    assert path.read_bytes() == content(lines)
    label(file := CorrectionsFile(path, tmp_path / "data", encoding), image, "裂纹")
    assert [row.label for row in file.read().values()] == ["裂纹", "rosé"]


def test_a_guessed_encoding_is_never_converted(tmp_path):
    (path := tmp_path / "corrections.csv").write_bytes(
        old := "path;label\na;брак\n".encode("cp1251")
    )
    with pytest.raises(InputError) as refusal:
        label(CorrectionsFile(path), "/b.png", "брак")
    assert (refusal.value.kind, path.read_bytes()) == ("bad_table", old)


def test_others_rows_and_rights_outlast_a_label_that_is_taken_back(tmp_path):
    rows = "path,label,by\n/a,bar,x\n/a,ring,y\n/b,Unlabeled,x\n"
    (path := tmp_path / "corrections.csv").write_text(rows)
    path.chmod(0o660)
    mode = path.stat().st_mode
    with (file := CorrectionsFile(path)).editing() as table:
        table.set_label("/a", None, only="ring")
    assert (list(file.read().values()), path.stat().st_mode) == ([("/a", "bar", "")], mode)


@pytest.mark.parametrize("text", ['path,label\na.png,"bar\n', "a.png,bar\n"])
def test_a_table_that_would_swallow_a_label_is_left_alone(tmp_path, text):
    (path := tmp_path / "corrections.csv").write_text(text)
    with pytest.raises(InputError) as refusal:
        label(CorrectionsFile(path), "/b.png", "ring")
    assert (refusal.value.kind, path.read_text()) == ("bad_table", text)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse some of these names.")
def test_training_reads_back_the_names_that_either_table_escapes(tmp_path, write):
    names = [
        "a\u202eb.png",
        "two\nlines.png",
        "=1+1.png",
        "'=2.png",
        "\udce9.png",
        'q"\t.png',
        "a\\n.png",
    ]
    rows = [(str(write(name)), name.removesuffix(".png")) for name in names[:4]]
    rows += [(str(write(name)), "bar") for name in names[4:]]
    write_review(review := tmp_path / "review.csv", [[*row, *"abcd"] for row in rows], force=False)
    for row in rows:
        label(file := CorrectionsFile(tmp_path / "corrections.csv"), *row)
    for table in (review, file.path):
        assert [row[:2] for row in read_table(table)] == rows
