"""Every way to give an image several labels gives the same data set."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse import csr_array
from support import refused

import partwise
from partwise.data.sources import open_dataset
from partwise.data.sources.options import TableOptions
from partwise.data.splits import assign_folds

SEVERAL = TableOptions(multi_label=True)
LISTS = [["dent", "rust"], ["rust"], [], ["dent"]]
MATRIX = [[1, 1], [0, 1], [0, 0], [1, 0]]


@pytest.fixture
def table(write, tmp_path):
    write(*(f"{name}.png" for name in "abcd"))

    def save(text, name="labels.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


def column(*cells):
    quoted = ('"{}"'.format(cell.replace('"', '""')) for cell in cells)
    return "path,labels\n" + "".join(f"{n}.png,{c}\n" for n, c in zip("abcd", quoted, strict=True))


def read(source, options=SEVERAL):
    dataset = open_dataset(source, options=options)
    return dataset.classes, dataset.labels.astype(int).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "path,dent,rust\na.png,1,1\nb.png,0,1\nc.png,0,0\nd.png,1,0\n",
        "path;rust;dent\na.png;x;X\nb.png;yes;no\nc.png;;\nd.png;;TRUE\n",
        "path,label\na.png,dent\nb.png,rust\nc.png,\nd.png,dent\n./a.png,rust\na.png,rust\n",
        column("dent|rust", "rust", "", "dent"),
        column("rust; dent", "rust;", "None", "dent"),
        column("dent, rust", "rust", "-", "dent"),
        column("dent rust", "rust", "", "dent"),
        column("dent\nrust", "rust", "", "dent"),
        column("['dent', 'rust']", "['rust']", "[]", "('dent',)"),
        column('{"choices": ["dent", "rust"]}', "rust", "", "dent"),
    ],
)
def test_every_form_of_table_gives_the_same_labels(table, text):
    assert read(table(text)) == (("dent", "rust"), MATRIX)


def test_json_lists_and_a_folder_of_tables_are_read(table, tmp_path):
    records = [
        {"file": f"{n}.png", "labels": labels} for n, labels in zip("abcd", LISTS, strict=True)
    ]
    table(json.dumps(records[:3]), "train.json")
    table(json.dumps(records[3:]), "test.json")
    assert read(tmp_path) == (("dent", "rust"), MATRIX)
    assert open_dataset(tmp_path, options=SEVERAL).splits.tolist() == ["train"] * 3 + ["test"]


def test_commas_and_spaces_within_names_stay(table):
    classes, labels = read(table(column("leaf rust|dent, deep", "leaf\xa0rust", "", "dent, deep")))
    assert (classes, labels) == (("dent, deep", "leaf rust"), MATRIX)


def test_some_columns_can_be_chosen(table):
    path = table("path,dent,lit,rust\na.png,1,0,1\nb.png,0,1,1\nc.png,0,1,0\nd.png,1,0,0\n")
    options = TableOptions(label_column="dent, rust", multi_label=True)
    assert read(path, options) == (("dent", "rust"), MATRIX)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (LISTS, ("dent", "rust")),
        (list(map(set, LISTS)), ("dent", "rust")),
        (["dent|rust", "rust", None, "dent"], ("dent", "rust")),
        (pd.DataFrame(MATRIX, columns=["dent", "rust"]), ("dent", "rust")),
        (np.array(MATRIX, bool), ("0", "1")),
        (torch.tensor(MATRIX, dtype=torch.float32), ("0", "1")),
        (csr_array(MATRIX), ("0", "1")),
        ([[3, 7], [7], [], [3]], ("3", "7")),
    ],
)
def test_python_gives_lists_or_a_matrix(scene, labels, classes):
    assert read(([scene(seed) for seed in range(4)], labels)) == (classes, MATRIX)


def test_frames_and_pairs_hold_lists(scene):
    images = [scene(seed) for seed in range(4)]
    frame = pd.DataFrame({"image": images, "labels": list(map(np.array, LISTS))})
    assert read(frame) == read(list(zip(images, LISTS, strict=True))) == (("dent", "rust"), MATRIX)


def test_a_cell_that_is_neither_yes_nor_no_is_named(table, scene):
    with refused("bad_table", "row 3", "'rust'", "'-1'"):
        read(table("path,dent,rust\na.png,1,1\nb.png,0,-1\nc.png,0,0\nd.png,1,0\n"))
    with refused("bad_labels", "images[1]"):
        read(([scene(0), scene(1)], np.array([[1, 0], [np.nan, 1]])))


def test_without_the_flag_each_form_names_it(table, run):
    flags = table("path,dent,rust\na.png,1,1\nb.png,0,1\nc.png,0,0\nd.png,1,0\n")
    with refused("ambiguous_columns", "multi_label=True"):
        partwise.check(flags)
    pairs = "path,label\na.png,dent\na.png,rust\nb.png,rust\n"
    for text in (column("dent|rust", "rust", "rust", "dent"), pairs):
        assert "--multi-label" in run("check", table(text)).stdout


def test_check_counts_each_label_and_names_one_that_cant_be_learnt(table):
    path = table("path,dent,rust,hole\na.png,1,1,0\nb.png,0,1,0\nc.png,0,1,0\nd.png,1,1,0\n")
    found = partwise.check(path, multi_label=True)
    assert found.classes == {"dent": 2, "hole": 0, "rust": 4}
    never, always = (problem for problem in found.problems if problem.is_error)
    assert never.kind == always.kind == "empty_class"
    assert "with 'hole'" in never.message
    assert "without 'rust'" in always.message


def test_one_column_of_flags_is_one_label_and_too_few(table):
    found = partwise.check(table("path,dent\na.png,1\nb.png,0\n"), multi_label=True)
    assert found.classes == {"dent": 1}
    assert [problem.kind for problem in found.problems if problem.is_error] == ["one_class"]


def test_a_models_labels_are_matched_by_name(table):
    dataset = open_dataset(table(column("Dent|rust", "rust", "", "Dent")), options=SEVERAL)
    labels = dataset.labels_for(["rust", "hole", "dent"], np.arange(2))
    assert labels.tolist() == [[True, False, True], [True, False, False]]
    with refused("unknown_class", "'Dent'"):
        dataset.labels_for(["rust", "hole"], np.arange(2))


def test_folds_share_out_a_rare_label_whatever_comes_with_it():
    labels = np.random.default_rng(0).random((80, 3)) < (0.5, 0.5, 0)
    labels[::20, 2] = True
    assert sorted(assign_folds(labels, np.arange(80), 4, seed=0)[::20]) == [0, 1, 2, 3]
