import json
from zipfile import ZipFile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_mentions, refused

from partwise.core.errors import InputError
from partwise.data.sources import open_dataset
from partwise.data.sources.options import TableOptions
from partwise.data.surveying import survey

CLEAN = "path,label\nimg/a.png,café\nimg/b.png,dog\nimg/c.png,dog\n"
ROWS = [
    ("img/a.png", "café", "train"),
    ("img/b.png", "dog", "train"),
    ("img/c.png", "dog", "train"),
]
BODY = CLEAN.removeprefix("path,label\n")
RECORDS = [{"file_name": path, "label": label} for path, label, _ in ROWS]


def with_column(*cells):
    return "".join(f"{line},{cell}\n" for line, cell in zip(CLEAN.split(), cells, strict=True))


@pytest.fixture
def table(tmp_path, write):
    """Opens text or bytes as a table that lies beside three images."""
    write("img/a.png", "img/b.png", "img/c.png")

    def open_table(content, **options):
        path = tmp_path / "labels.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_dataset(path, options=TableOptions(**options))

    return open_table


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
    "titles": "Our labels\nChecked by:,Ann\n\n" + CLEAN,
    "titles with commas": "Cats, dogs, and more\n" + CLEAN.replace(",", ";"),
    "title, no header": "Our labels\n" + BODY,
    "empty rows": CLEAN.replace("\n", "\n\n,\n"),
    "empty columns": "," + CLEAN.replace("\n", ",,\n,"),
    "untitled notes": CLEAN.replace("label", "label,").replace("café", "café,check this"),
    "spaces": CLEAN.replace(",", ' , "').replace("\n", '" \n '),
    "other titles": CLEAN.replace("path,label", "File Name,CATEGORY"),
    "unknown titles": CLEAN.replace("path,label", "Datei,Klasse"),
    "no header": BODY,
    "no header or extension": BODY.replace(".png", ""),
    "header twice": CLEAN.replace("img/c", "path,label\nimg/c"),
    "label first": "class,image\ncafé,img/a.png\ndog,img/b.png\ndog,img/c.png\n",
    "id beside file": "id,file,label\n1,img/a.png,café\n2,img/b.png,dog\n3,img/c.png,dog\n",
    "JSON Lines": "\n".join(map(json.dumps, RECORDS)),
    "JSON": json.dumps(RECORDS, indent=2),
    "JSON padded with NUL": json.dumps(RECORDS).replace("dog", "dog\\u0000", 1),
    "JSON by path": json.dumps({path: label for path, label, _ in ROWS}),
    "a list with spaces": BODY.replace(",", "  "),
    "a list with a header": CLEAN.replace(",", " ").replace(".png", ""),
    "0/1 columns": "file,dog,café\nimg/a.png,0,1\nimg/b.png,1.0E+00,\nimg/c.png,TRUE,0\n",
    "a note of two lines": with_column("note", '"like\nimg/b.png, but dark"', "", ""),
    "a status": with_column("status", "valid", "valid", "invalid"),
    "another machine": CLEAN.replace("img/", "D:\\Ann\\scans\\"),
    "addresses": CLEAN.replace("img/", "https://example.org/x/").replace(".png", ".png?v=2"),
    "a renamed top folder": CLEAN.replace("img/", "dataset/img/"),
    "a folder column": "folder,file,kind\n" + BODY.replace("/", ","),
    "a folder column from another machine": "file,label,where\n"
    + BODY.replace("img/", "").replace("\n", ",D:\\Ann\\img\n"),
    "names alone": CLEAN.replace("img/", ""),
    "backslashes": CLEAN.replace("/", "\\"),
    "no extension": CLEAN.replace("path", "id").replace(".png", ""),
}


@pytest.mark.parametrize("form", SAME)
def test_however_it_was_saved_the_result_is_the_same(table, listed, form):
    assert listed(table(SAME[form])) == ROWS


def test_paths_may_be_absolute_or_relative_to_the_images_folder(table, listed, tmp_path):
    assert listed(table(CLEAN.replace("img/", f"{tmp_path}/img/"))) == ROWS
    assert listed(table(CLEAN.replace("img/", ""), images=tmp_path / "img")) == ROWS


def test_another_systems_case_is_forgiven(table):
    assert survey(table(CLEAN.replace("img/a.png", "IMG/A.PNG"))).readable.all()


def test_a_workbook_reads_as_excel_shows_it(table, listed, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes about this file"])
    sheet = book.create_sheet("Labels")
    for row in (["Title"], [], ["Path", "Label"], ["img/a", 7], ["img/b", 1], ["img/c", "NA"]):
        sheet.append(row)
    sheet["B4"].number_format, sheet["B5"].number_format = "000", "0.0"
    book.save(tmp_path / "labels.xlsx")
    rows = listed(open_dataset(tmp_path / "labels.xlsx"))
    assert [row[:2] for row in rows] == [
        ("img/a.png", "007"),
        ("img/b.png", "1.0"),
        ("img/c.png", "NA"),
    ]


@pytest.mark.parametrize("label", ["007", "NA", "None", "nan", "1.0", "=1+1", "<script>", "a,b"])
def test_labels_stay_text(table, label):
    assert label in table(CLEAN.replace("dog", f'"{label}"')).classes


def test_splits_groups_and_other_columns_are_kept(table):
    dataset = table(
        "path,label,Split,Group,site\n"
        "img/a.png,x,Training,p1,north\nimg/b.png,y,val,p2,\nimg/c.png,x,test,p3,south\n"
    )
    assert dataset.splits.tolist() == ["train", "validation", "test"]
    assert dataset.groups.tolist() == ["p1", "p2", "p3"]
    assert dataset.columns == {"site": ["north", "", "south"]}


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("path,colour,shape", "img/a.png,red,x", {"label_column": "Shape"}),
        ("path,label,class", "img/a.png,red,x", {"label_column": "class"}),
        ("file,image,label", "img/b.png,img/a.png,x", {"path_column": "image"}),
        ("", "img/a.png,red,x", {"label_column": "3"}),
    ],
)
def test_ambiguous_columns_are_listed_and_can_be_named(table, listed, header, row, options):
    with refused(
        "ambiguous_columns", f"'{header.split(',')[-1] or 3}'", "`path_column`", "`label_column`"
    ):
        table(f"{header}\n{row}\n")
    assert listed(table(f"{header}\n{row}\n", **options)) == [("img/a.png", "x", "train")]


@pytest.mark.parametrize(
    ("content", "facts"),
    [
        (CLEAN.replace("b.png,dog", "b.png, "), ("row 3", "label", "multi_label")),
        ("Title\n\n" + CLEAN.replace("img/b.png", ""), ("row 5", "path")),
        (CLEAN.replace("café", "cat, wild"), ("row 2", "3 cells")),
        (CLEAN.replace("café", '"café'), ("row 2", "quote")),
        ("path,label,split\nimg/a.png,x,later\n", ("row 2", "'later'")),
        (with_column("set", "", "train", "test"), ("row 2", "split")),
        (with_column("fold", "train", "tset", "test"), ("row 3", "'tset'")),
        (with_column("note", '"blurry', "ok", 'about 5"'), ("row 2", "quote", "img/b.png")),
        ('note,path,label\n"x,img/a.png,a\n5",img/b.png,b\n', ("row 2", "quote", "img/a.png")),
        ('{"path": "img/a.png", "label": 1}\n{"path": }\n', ("line 2", "JSON")),
        ('{"path": "img/a.png", "label": 1}\n\n{"path": "b"}\n', ("row 3", "label")),
        ("path,label\n", ("no images",)),
        ("", ("no images",)),
        (CLEAN.replace("café", "ca\0fé"), ("NUL", "`encoding`")),
        (b"\xd0\xcf\x11\xe0", (".xlsx",)),
    ],
)
def test_a_mistake_is_named_with_its_row(table, content, facts):
    with refused("bad_table", *facts):
        table(content)


def test_a_table_whose_images_are_all_missing_is_refused(table):
    with refused("not_found", "row 2", "gone-a.png", "`images`"):
        table(CLEAN.replace("img/", "gone-"))


@pytest.mark.parametrize(
    ("content", "facts"),
    [
        ("path,a,b\nimg/a.png,1,0\nimg/b.png,1,1\n", ("row 3", "several labels, 'a', 'b'")),
        ("path,a,b\nimg/a.png,1,0\nimg/b.png,0,0\n", ("row 3", "no label")),
        ("path,a,b\nimg/a,1,0\nimg/b,?,1\nimg/c,0,1\n", ("row 3", "'?'")),
        ("path,notes\nimg/a.png,dark\n", ("'notes'",)),
    ],
)
def test_columns_that_give_no_single_label_are_refused(table, content, facts):
    with refused("ambiguous_columns", "`label_column`", *facts):
        table(content)


@pytest.mark.parametrize(
    ("content", "kind", "fact"),
    [
        (with_column("Patient ID", "p1", "p1", "p2"), "unused_column", "'group'"),
        (with_column("is_valid", "0", "0", "1"), "unused_column", "'split'"),
        (with_column("note", "", "", "test"), "unused_column", "'split'"),
        ("path,dx,l,r\nimg/a,x,0,1\nimg/b,x,1,0\nimg/c,y,1,0\n", "unused_column", "='dx'"),
        (with_column("final_label", "dog", "dog", "dog"), "unused_column", "='final_label'"),
        (with_column("Ann", "café", "dog", "café"), "unused_column", "='Ann'"),
        (with_column("object", "nut", "nut", "cable"), "unused_column", "'nut', 'cable'"),
        ("img/a,1\nimg/b,1.0\nimg/c,2\n", "similar_classes", "'1', '1.0'"),
        ("img/a,no dent\nimg/b,no_dent\nimg/c,x\n", "similar_classes", "'no dent', 'no_dent'"),
        (CLEAN.replace("café", "Unlabeled"), "unlabelled", "'Unlabeled'"),
        ("img/a,ok\nimg/b,?\nimg/c,TBD\n", "unlabelled", "2 images"),
        ("path,a,b,Unlabeled\nimg/a,1,0,0\nimg/b,0,1,0\nimg/c,0,0,1\n", "unlabelled", "1 image"),
        (CLEAN.replace("img/", "D:\\scans\\"), "guessed_paths", "img/a.png"),
        (CLEAN.replace("café", "#N/A"), "odd_label", "'#N/A'"),
        (CLEAN.replace("café", "dent|rust"), "several_labels", "'dent|rust'"),
        (CLEAN.replace("café", '"cat, dog"'), "several_labels", "'cat, dog'"),
        (CLEAN.replace("café", "брак").encode("cp1251"), "assumed_encoding", "'áðàê'"),
    ],
)
def test_what_may_not_be_meant_gets_a_warning(table, content, kind, fact):
    (problem,) = table(content).problems
    assert problem.kind == kind
    assert_mentions(problem.message, fact)


@pytest.mark.parametrize("space", ["\xa0", "\u3000", "\u202f", "  ", " \u200b", "\u200e "])
def test_the_kind_of_space_makes_no_class(table, space):
    dataset = table(f"img/a,a dog\nimg/b,a dog\nimg/c,a{space}dog\n")
    assert (dataset.classes, dataset.problems[0].kind) == (("a dog",), "merged_spellings")


@pytest.mark.parametrize(
    "content",
    [
        with_column("class_id", "0", "1", "1"),
        with_column("copy", "café", "dog", ""),
        "img/a,A+\nimg/b,A-\nimg/c,A\n",
        "img/a,?\nimg/b,!\nimg/c,a\n",
        "img/a,1.1\nimg/b,1.10\nimg/c,11\n",
        "img/a,label\nimg/b,no label\nimg/c,torn label\n",
    ],
)
def test_what_only_resembles_a_mistake_gets_no_warning(table, content):
    dataset = table(content)
    assert (len(dataset), dataset.problems) == (3, ())


def test_a_column_for_unlabelled_images_is_no_label_among_several(table):
    dataset = table("path,a,b,Unlabeled\nimg/a,1,1,0\nimg/b,0,0,0\nimg/c,0,0,1\n", multi_label=True)
    assert (dataset.classes, dataset.labels.tolist()) == (("a", "b"), [[1, 1], [0, 0]])


@pytest.mark.parametrize(("encoding", "label"), [("cp1251", "брак"), ("shift_jis", "不良")])
def test_a_named_encoding_is_used(table, encoding, label):
    dataset = table(CLEAN.replace("café", label).encode(encoding), encoding=encoding)
    assert (dataset.classes, dataset.problems) == (("dog", label), ())


@pytest.mark.parametrize("encoding", ["klingon", "hex"])
def test_a_wrong_encoding_is_refused(table, encoding):
    with refused("bad_setting", "`encoding`", encoding):
        table(CLEAN, encoding=encoding)


@given(
    label=st.text("aÄé½µ°€œ", min_size=1, max_size=3)
    | st.text("猫良品✓ด양", min_size=1, max_size=3),
    start=st.sampled_from(["", "\n", '"Title"\n', "path,label\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"]),
)
def test_short_unicode_tables_are_never_misread(table, label, start, encoding):
    assert table(f"{start}img/a.png,{label}\n".encode(encoding)).classes == (label,)


def test_names_in_a_list_may_have_spaces(table, write, listed):
    write("my photo.png")
    rows = listed(table("my photo.png old dog\nimg/a.png cat\n"))
    assert [row[:2] for row in rows] == [("my photo.png", "old dog"), ("img/a.png", "cat")]


def test_a_merged_cell_holds_for_each_of_its_rows(table, tmp_path):
    book = openpyxl.Workbook()
    for row in (["path", "label", "group"], ["img/a", "x", 1], ["img/b"], ["img/c", "y"]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.active.merge_cells("C2:C5")
    book.active["XFD100000"].number_format = "0"  # Formatting far away must cost nothing.
    book.save(tmp_path / "labels.xlsx")
    # openpyxl itself can't write a merge of whole columns without making each of its cells.
    with ZipFile(tmp_path / "labels.xlsx") as saved, ZipFile(tmp_path / "whole.xlsx", "w") as whole:
        for name in saved.namelist():
            whole.writestr(name, saved.read(name).replace(b"C2:C5", b"C2:H1048576"))
    dataset = open_dataset(tmp_path / "whole.xlsx")
    assert (dataset.labels.tolist(), dataset.groups.tolist()) == ([0, 0, 1], ["1", "1", "1"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r", "\r\n\r\n,\r\n"])
def test_rows_are_counted_before_any_is_parsed(table, monkeypatch, encoding, ending):
    content = CLEAN.replace("\n", ending).encode(encoding)
    monkeypatch.setattr("partwise.data.sources.tables.reading._CHUNK", 5)
    monkeypatch.setenv("PARTWISE_MAX_TABLE_ROWS", "3")
    assert len(table(content)) == 3
    monkeypatch.setenv("PARTWISE_MAX_TABLE_ROWS", "2")
    monkeypatch.delattr("partwise.data.sources.tables.reading._decoded")
    with refused("too_large", "PARTWISE_MAX_TABLE_ROWS"):
        table(content)


def test_a_missing_or_ambiguous_file_is_unreadable_and_names_its_row(table, write, tmp_path):
    write("img/b.jpg")
    found = survey(table("img/gone,dog\nimg/b,dog\nimg/c,dog\n"))
    missing, ambiguous = (p.message for p in found.problems if p.kind == "unreadable")
    assert_mentions(missing, "row 1", tmp_path / "img/gone")
    assert_mentions(ambiguous, "row 2", "b.png", "b.jpg")


@pytest.mark.parametrize("variable", ["PARTWISE_MAX_TABLE_ROWS", "PARTWISE_MAX_TABLE_BYTES"])
def test_a_table_over_a_limit_names_it(table, monkeypatch, variable):
    monkeypatch.setenv(variable, "2")
    with refused("too_large", variable):
        table(CLEAN)


WORDS = [*'\n\n\r,,;\t" \0\\/', "..", "path", "label", "split", "group", "img/a.png", "x.png", "x"]


@given(
    st.lists(
        st.one_of(
            st.binary(max_size=40),
            st.binary(max_size=40).map(b"PK\x03\x04".__add__),
            st.lists(st.sampled_from(WORDS), max_size=25).map(
                lambda words: "".join(words).encode()
            ),
        ),
        min_size=10,
        max_size=10,
    )
)
def test_any_bytes_give_a_data_set_or_an_input_error(table, contents):
    for content in contents:
        try:
            dataset = table(content)
        except InputError:
            continue
        assert len(dataset.images) == len(dataset.labels) > 0
        assert "" not in dataset.classes
