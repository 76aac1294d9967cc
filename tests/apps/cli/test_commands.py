import csv
import io
import json
import logging
import re
import shutil
import subprocess
import sys

import pytest
from PIL import Image
from support import SHAPES, assert_mentions, refused, shapes, snapshot, write_classes
from typer.main import get_command

import partwise
from partwise.apps.cli import app
from partwise.core.console import log

PREDICT_FIELDS = {"path", "model_id", "label", "confidence", "scores", "runner_up", "gap"}
PREDICT_FIELDS |= {"class_probabilities", "rejected", "reject_reason", "certified_radius"}
PREDICT_FIELDS |= {"probabilities", "plausible", "familiarity", "unusualness"}
PREDICT_FIELDS |= {"labels", "uncertain", "decision", "defects", "rarity", "calibrated"}
PREDICT_FIELDS |= {"warnings"}
AWKWARD = {"bar": "=1+1", "cross": "[red]x\x1b[2J", "ring": "<script>é猫"}


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_help_answers_without_torch():
    command = [sys.executable, "-X", "importtime", "-m", "partwise", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "explain" in done.stdout
    assert "typer" in done.stderr
    assert "torch" not in done.stderr


@pytest.mark.parametrize("name", ["", *get_command(app).commands])
def test_help_lists_everything_under_its_heading_within_80_columns(run, name):
    program = get_command(app)
    text = run(*name.split(), "--help").stdout
    assert max(map(len, text.splitlines())) <= 80
    sections = dict(re.findall(r"^(\w.*):\n((?: .*\n)+)", text, re.MULTILINE))
    if name:
        options = [x for x in program.commands[name].params if x.param_type_name == "option"]
        entries = {" ".join(filter(None, [x.opts[0], x.metavar])): x for x in options}
    else:
        entries = program.commands
    for words, entry in entries.items():
        assert entry.help
        assert f"  {words}" in sections[entry.rich_help_panel or "Options"]


def test_train_and_info(run, photos, tmp_path):
    arguments = ("train", photos, "--out", tmp_path / "m", "--epochs", 4, "--set", "width=0.25")
    result = run(*arguments, "--image-size", "30x40", "--json")
    (printed,) = lines(result)
    assert printed["model"] == str(tmp_path / "m")
    assert (printed["classes"], printed["epochs"]) == (list(SHAPES), 4)
    assert (printed["scored_on"], printed["baseline_accuracy"]) == ("test", None)
    assert_mentions(result.stderr, 72, 24, *SHAPES, "30x40")
    assert printed["recipe"] not in result.stderr
    assert "30x40" in run("info", tmp_path / "m").stdout
    with refused("destination", "--force"):
        run(*arguments)
    result = run(*arguments, "--force", "--verbose")
    assert_mentions(result.stdout, "95%", tmp_path / "m/report.html", "partwise predict")
    assert printed["recipe"] in result.stderr
    assert not log.isEnabledFor(logging.DEBUG)


def test_a_poor_model_gives_each_warning_once(run, tmp_path):
    images, labels = shapes(12)
    write_classes(tmp_path / "data/train", images, labels)
    write_classes(tmp_path / "data/test", shapes(12, seed=1)[0], labels[12:] + labels[:12])
    options = ("--epochs", 6, "--set", "width=0.25", "--out", tmp_path / "m")
    said = run("train", tmp_path / "data", *options).output
    caveats = partwise.load(tmp_path / "m").info.caveats
    assert "near_chance" in {notice.kind for notice in caveats}
    assert [said.count(notice.message) for notice in caveats] == [1] * len(caveats)


def test_predict(run, scratch_model, photos):
    printed = lines(run("predict", scratch_model, photos / "test", "--json"))
    rows = list(csv.DictReader(io.StringIO(run("predict", scratch_model, photos / "test").stdout)))
    assert all(line.keys() == PREDICT_FIELDS for line in printed)
    assert [row["label"] for row in rows] == [name for name in SHAPES for _ in range(8)]
    assert [row["path"] for row in rows] == [line["path"] for line in printed]


@pytest.mark.parametrize("command", ["predict", "explain"])
def test_a_bad_file_gets_an_error_row_and_the_rest_are_done(run, scratch_model, tmp_path, command):
    write_classes(tmp_path, *shapes(1))
    (tmp_path / "cross/1.png").write_bytes(b"")
    result = run(command, scratch_model, tmp_path, tmp_path / "gone.png", "--json", status=3)
    answers = [line.get("label") or line["error"]["kind"] for line in lines(result)]
    assert answers == ["bar", "empty", "ring", "not_found"]


def test_explain(run, patch_model, photos):
    image = photos / "test/bar/0.png"
    (printed,) = lines(run("explain", patch_model, image, "--json"))
    extra = {"against", "margin", "sentence", "evidence", "per_label"}
    assert printed.keys() == PREDICT_FIELDS | extra
    fields = {"id", "name", "kind", "value", "contribution", "box", "whole_image"}
    fields |= {"part", "owner", "named_by", "typical"}
    assert printed["evidence"][0].keys() == fields
    assert printed["sentence"] in run("explain", patch_model, image).stdout


def test_a_page_replaces_only_an_earlier_page(run, scratch_model, photos, tmp_path):
    arguments = ("explain", scratch_model, photos / "test/bar", "--out", tmp_path / "why.html")
    run(*arguments)
    run(*arguments)
    assert (tmp_path / "why.html").read_text(encoding="utf-8").count("<article") == 8
    (tmp_path / "why.html").write_text("my thesis")
    run(*arguments, status=2)
    assert (tmp_path / "why.html").read_text() == "my thesis"


def test_overlays_of_namesakes_stay_apart(run, patch_model, photos, tmp_path):
    images = (photos / "train/bar/0.png", photos / "test/bar/0.png")
    run("explain", patch_model, *images, "--out", tmp_path)
    assert snapshot(tmp_path).keys() == {"0.explained.png", "0-2.explained.png"}
    with Image.open(tmp_path / "0.explained.png") as overlay:
        assert overlay.width > 640


def test_evaluate(run, scratch_model, photos, tmp_path):
    (printed,) = lines(run("evaluate", scratch_model, photos, "--json"))
    assert printed["confusion"] == [[8, 0, 0], [0, 8, 0], [0, 0, 8]]
    assert printed["per_class"]["bar"].keys() > {"sensitivity", "specificity", "f1", "auroc"}
    data = shutil.copytree(photos / "test", tmp_path / "data")
    (data / "bar/0.png").write_bytes(b"")
    with refused("unreadable", "0.png", "--skip-bad"):
        run("evaluate", scratch_model, data)
    assert " 23 " in run("evaluate", scratch_model, data, "--skip-bad", status=3).stdout


def test_check(run, photos, tmp_path):
    assert_mentions(run("check", photos).stdout, 96, *SHAPES)
    assert not lines(run("check", photos, "--json"))[0]["problems"]
    data = shutil.copytree(photos, tmp_path / "data")
    shutil.copy(data / "train/bar/1.png", data / "test/bar/copy.png")
    (data / "train/ring/empty.jpg").touch()
    (printed,) = lines(run("check", data, "--json", status=3))
    assert (printed["images"], printed["classes"]["bar"]) == (97, 33)
    assert {problem["kind"] for problem in printed["problems"]} == {"leak", "unreadable"}


def test_check_counts_the_groups(run, write, tmp_path):
    write("data/a/p1_0.png", "data/a/p1_1.png", "data/b/p2_0.png", "data/b/p3_0.png")
    command = ("check", tmp_path / "data", "--group-pattern", r"(p\d)_")
    assert lines(run(*command, "--json"))[0]["groups"] == {"p1": 2, "p2": 1, "p3": 1}
    assert_mentions(run(*command).stdout, "p1 (2)")


def test_cache(run, photos, backbone, tmp_path, monkeypatch):
    monkeypatch.setenv("PARTWISE_CACHE", str(tmp_path))
    partwise.train(photos / "test", backbone=backbone, image_size=56, epochs=1)
    assert lines(run("cache", "--json"))[0]["entries"] == 24 + 8  # Four are saved again, twice.
    assert str(tmp_path) in run("cache", "--clear").stdout
    assert lines(run("cache", "--json"))[0]["entries"] == 0


def test_demo_of_digits(run, tmp_path):
    (printed,) = lines(run("demo", "--digits", "--out", tmp_path, "--epochs", 1, "--json"))
    assert printed["accuracy"] > 0.85
    assert printed["scored_images"] == 1000
    assert (tmp_path / "explanation.html").exists()


@pytest.mark.parametrize(
    ("arguments", "kind", "fact"),
    [
        ("train nowhere --out m", "not_found", "nowhere"),
        ("train . --out ../m --set width", "bad_setting", "KEY=VALUE"),
        ("train . --out ../m --image-size big", "bad_setting", "--image-size"),
        ("predict nowhere a.png", "not_a_model", "nowhere"),
        ("info .", "not_a_model", "config.json"),
        ("reproduce cbc-mnist-11", "unknown_experiment", "cbc-mnist-10"),
        ("reproduce cbc-gtsrb", "no_images", "--data"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(
    run, tmp_path, monkeypatch, arguments, kind, fact
):
    monkeypatch.chdir(tmp_path)
    with refused(kind, fact):
        run(*arguments.split())
    assert not run(*arguments.split(), status=2).stdout
    assert not list(tmp_path.iterdir())


def test_names_stay_text(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images, labels = shapes(10)
    partwise.train((images, [AWKWARD[label] for label in labels]), "m", epochs=20)
    files = ("@a.png", "b.png", "c.png")
    for name, image in zip(files, images[::10], strict=True):
        Image.fromarray(image).save(name)

    def table(*options):
        return list(csv.reader(io.StringIO(run("predict", "m", *files, *options).stdout)))

    assert table()[1][:2] == ["'@a.png", "'=1+1"]
    assert table("--raw-csv")[1][:2] == ["@a.png", "=1+1"]
    assert [line["label"] for line in lines(run("predict", "m", *files, "--json"))] == [
        *AWKWARD.values()
    ]
    for command in (("info", "m"), ("predict", "m", *files), ("explain", "m", *files)):
        assert r"[red]x\x1b[2J" in run(*command).stdout
