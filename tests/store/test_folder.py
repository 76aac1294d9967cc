"""A model folder that is damaged, edited or too new gets a clear message."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import link, refused, shapes

import partwise
from partwise.store.config import fingerprint, parse_config

FILES = [
    "config.json",
    "metrics.json",
    "weights.safetensors",
    "backbone/config.json",
    "backbone/model.safetensors",
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=5,
)


@pytest.fixture
def folder(patch_model, tmp_path):
    return shutil.copytree(patch_model, tmp_path / "model")


def edit_config(folder, change, *, sign=False):
    document = json.loads((folder / "config.json").read_bytes())
    change(document)
    if sign:
        del document["checksum"]
        document["checksum"] = fingerprint(document)
    (folder / "config.json").write_text(json.dumps(document))


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_or_missing_file_is_named(folder, name):
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(content[: len(content) // 2])
    with refused("damaged_model", name, error=partwise.ModelError):
        partwise.load(folder)
    (folder / name).unlink()
    kind = "not_a_model" if name == "config.json" else "damaged_model"
    with refused(kind, name, error=partwise.ModelError):
        partwise.load(folder)


@pytest.mark.parametrize("name", ["report.json", "review.json"])
def test_info_checks_the_files_that_no_prediction_needs(folder, name, run):
    (folder / name).write_text("{}")
    assert name in run("info", folder, status=2).stderr


def test_an_edit_by_hand_is_noticed_and_a_reformatting_is_not(folder):
    edit_config(folder, lambda _: None)
    (folder / "report.html").unlink()
    assert partwise.load(folder).classes[0] == "bar"
    edit_config(folder, lambda document: document["classes"].reverse())
    with refused("damaged_model", "config.json", error=partwise.ModelError):
        partwise.load(folder)


def test_a_newer_format_asks_for_an_upgrade(folder):
    edit_config(folder, lambda document: document.update(format_version=99))
    with refused("newer_format", 99, error=partwise.ModelError):
        partwise.load(folder)


def test_nothing_outside_the_folder_is_read(folder, tmp_path):
    (folder / "weights.safetensors").rename(tmp_path / "outside")
    link(folder / "weights.safetensors", tmp_path / "outside")
    with refused("damaged_model", "weights.safetensors", "link", error=partwise.ModelError):
        partwise.load(folder)
    edit_config(folder, lambda document: document["files"].update({"../outside": ""}), sign=True)
    with refused("damaged_model", "'../outside'", error=partwise.ModelError):
        partwise.load(folder)


def test_a_file_added_to_the_backbone_is_never_read(folder):
    images = list(shapes(1)[0])
    expected = partwise.load(folder).predict(images)
    (folder / "backbone/adapter_config.json").write_text('{"base_model_name_or_path": "other"}')
    assert partwise.load(folder).predict(images) == expected


@given(st.binary() | JSON.map(lambda value: json.dumps({"format_version": value}).encode()))
def test_any_bytes_as_a_config_give_our_own_error(content):
    with pytest.raises(partwise.ModelError):
        parse_config(content)


@given(st.data())
def test_any_field_with_any_value_gives_a_model_or_our_own_error(scratch_model, tmp_path, data):
    """Even with a matching checksum, as another program might write it."""

    def change(node):
        keys = [key for key in node if key != "checksum"] if isinstance(node, dict) else None
        key = data.draw(st.sampled_from(keys or range(len(node))))
        if isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 3)):
            change(node[key])
        else:
            node[key] = data.draw(JSON)

    folder = shutil.copytree(scratch_model, tmp_path / "model", dirs_exist_ok=True)
    edit_config(folder, change, sign=True)
    try:
        model = partwise.load(folder)
        why = model.explain(shapes(1)[0][0])
    except partwise.ModelError:
        return
    assert why.label in model.classes
    assert model.info.classes == model.classes
