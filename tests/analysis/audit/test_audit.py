import json
import re
import shutil
from collections import Counter
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image
from support import FIXTURES, MARKUP_IN_FILE_NAME, assert_mentions, refused, shapes, write_classes

import partwise
from partwise.analysis.audit.boxes import top_boxes
from partwise.analysis.audit.checks.data import check_unseen
from partwise.analysis.audit.checks.reasons import check_shortcuts
from partwise.core.classifier import Reasoned
from partwise.core.examples import Examples
from partwise.core.outputs import Part
from partwise.data.spec import DataRequest
from partwise.model import bundle_of
from partwise.report.exemplars import Exemplars
from partwise.training.devices import join_processes
from partwise.training.diagnostics import shortcuts
from partwise.training.diagnostics.shortcuts import find_suspects, shortcut_notices


def test_a_sticker_is_identical_wherever_it_lies_and_flat_background_is_not():
    crops, sticker = torch.rand(10, 3, 40, 40), torch.rand(3, 28, 28)
    assert shortcuts.identical_pixels(crops) == shortcuts.identical_pixels(crops * 0) == 0
    for crop, (y, x) in zip(crops, torch.randint(3, 10, (10, 2)), strict=True):
        crop[:, y : y + 28, x : x + 28] = sticker + torch.randn(3, 28, 28) / 100
    assert shortcuts.identical_pixels(crops) == 1


@pytest.mark.parametrize(("on_background", "verdict"), [(2, "pass"), (3, "concerns")])
def test_a_model_that_mostly_looks_at_the_background_is_a_concern(on_background, verdict):
    images = 0.8 + torch.rand(40, 1, 64, 64) / 100
    images[..., 32:] = torch.rand(40, 1, 64, 32)
    corners = torch.rand(40, 4, 2) * torch.tensor([0.3, 0.8]) + 0.03
    corners[:, on_background:, 0] += 0.5
    regions = torch.cat([corners, corners + 0.12], 2)
    examples = Examples(images, images, None, np.arange(40), torch.zeros(40))
    exemplars = [Exemplars(examples, torch.ones(40), None, each) for each in regions.unbind(1)]
    classifier = Mock(Reasoned, plans=lambda: (torch.ones(1, 4), torch.zeros(1, 4)))
    parts = [Part(number, "spot") for number in range(4)]
    suspects = find_suspects(parts, classifier, exemplars, np.arange(40), None)
    assert check_shortcuts(suspects).verdict == verdict
    warned = ["(3)" in notice.message for notice in shortcut_notices(suspects)]
    assert warned == [True] * (verdict == "concerns")


def test_places_and_groups():
    scattered, corner = torch.rand(200, 2), torch.rand(200, 2) / 20
    assert shortcuts.fixed_place(scattered) < 0.1
    assert shortcuts.fixed_place(corner) == shortcuts.on_border(corner) == 1
    everywhere = np.repeat(["a", "b", "c"], 10)
    assert shortcuts.one_group(everywhere[:10], everywhere) == (1, "a")
    assert shortcuts.one_group(everywhere[:10], everywhere[[*range(11), 29]])[0] == 0


def test_the_page_names_leaks_and_wrong_labels(run, any_model, photos, tmp_path):
    data = shutil.copytree(photos, tmp_path / "data")
    shutil.copy(data / "train/bar/0.png", data / "test/bar/leaked.png")
    for number in range(48, 54):
        name = f"{MARKUP_IN_FILE_NAME}{number}.png"
        (data / f"train/ring/{number}.png").rename(data / "train/bar" / name)
    printed = json.loads(
        run("audit", any_model, data, "--out", tmp_path / "a.html", "--json").stdout
    )
    leaks = [notice["message"] for notice in printed["caveats"] if notice["kind"] == "leak"]
    assert ["leaked.png" in leak for leak in leaks] == [True]
    assert any(MARKUP_IN_FILE_NAME in doubt["path"] for doubt in printed["doubtful_labels"])
    assert (printed["bias"] is None) == (any_model.name != "icaps")
    assert (printed["faithfulness"]["evidence_drop"] is None) == (any_model.name != "patches")
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "leaked.png" in page
    assert f"{MARKUP_IN_FILE_NAME}4" not in page.split('id="doubts"')[1]
    verdicts = {check["name"]: check["verdict"] for check in printed["checks"]}
    assert verdicts["unseen"] != "pass"
    assert printed["verdict"] == printed["checks"][0]["verdict"] != "pass"
    assert page.count(leaks[0]) == 1


def test_masks(run, patch_model, photos, tmp_path):
    options = ("--out", tmp_path / "a.html", "--masks", tmp_path / "masks")
    (tmp_path / "masks/ring").mkdir(parents=True)
    with refused("not_found", tmp_path / "masks"):
        run("audit", patch_model, photos, *options)
    for image in (photos / "test/ring").iterdir():
        Image.new("L", (50, 50), 1).save(tmp_path / "masks/ring" / image.name)
    printed = json.loads(run("audit", patch_model, photos, *options, "--json").stdout)
    (unmasked,) = (notice for notice in printed["caveats"] if notice["kind"] == "no_mask")
    assert_mentions(unmasked["message"], 16, 24)
    assert printed["pointing"]["overlap_chance"] == 1


def test_true_boxes_pass_and_those_of_other_images_do_not(defect_model, monkeypatch):
    def verdicts():
        checks = model.audit(model.info.data).checks
        return [check.verdict for check in checks if check.name in ("pointing", "faithfulness")]

    def shuffled(*arguments):
        answers = [answer for answer in top_boxes(*arguments) if answer.regions]
        for answer, other in zip(answers, answers[1:] + answers[:1], strict=True):
            yield answer._replace(
                regions=other.regions, in_tiles=[(answer.row, box) for box in other.regions]
            )

    # A box would otherwise be most of such a small plate.
    monkeypatch.setattr("partwise.backbones.grid.SMALLEST_BACKBONE_BOX", 14)
    model = partwise.load(defect_model)
    assert verdicts() == ["pass", "pass"]
    monkeypatch.setattr("partwise.analysis.audit.box_tests.top_boxes", shuffled)
    assert "pass" not in verdicts()


def test_only_an_earlier_audit_is_replaced(run, scratch_model, photos, tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    run("audit", scratch_model, photos, "--out", tmp_path / "mine.html", status=2)
    assert (tmp_path / "mine.html").read_text() == "mine"


def test_strict_gives_each_verdict_a_status(run, scratch_model, photos, tmp_path):
    def audited(data, status, *options):
        arguments = (scratch_model, data, "--out", tmp_path / "a.html", "--json", *options)
        return json.loads(run("audit", *arguments, status=status).stdout)

    assert audited(photos, 4, "--strict")["verdict"] == "concerns"  # Eight images a class.
    data = tmp_path / "data"
    shutil.copytree(photos / "train", data / "train")
    write_classes(data / "test", *shapes(60, seed=2))
    assert audited(data, 0, "--strict")["verdict"] == "pass"

    for image in sorted((data / "test/ring").iterdir())[:36]:
        image.write_bytes(image.read_bytes()[:40])
    printed = audited(data, 0, "--skip-bad")
    assert printed["verdict"] == "fail"
    assert_mentions(printed["summary"], 36, 60, "'ring'")
    audited(data, 5, "--skip-bad", "--strict")


@pytest.mark.parametrize("name", ["patch_model", "scratch_model"])  # with folds, and without
def test_training_images_are_no_test(name, request, photos, tmp_path):
    model = partwise.load(request.getfixturevalue(name))
    data = shutil.copytree(photos / "test", tmp_path / "new")
    (data / "bar/0.png").rename(data / "ring/wrong.png")
    seen, new = map(model.audit, (photos / "train", data))
    checks = (*seen.checks, *new.checks)
    assert [check.verdict for check in checks if check.name == "unseen"] == ["fail", "pass"]
    assert re.search(r"<br><span [^>]*>wrong.png", new.to_html())  # It has no split to name.


def test_groups_that_were_not_compared_stay_a_concern(scratch_model, photos):
    bundle = bundle_of(partwise.load(scratch_model))
    config = replace(bundle.config, data=replace(bundle.config.data, has_groups=True))
    with bundle.encoded(DataRequest(photos / "test"), join_processes("cpu")) as data:
        plain, grouped = (check_unseen(x, data) for x in (bundle, replace(bundle, config=config)))
    assert (plain.verdict, grouped.verdict) == ("pass", "concerns")


def test_leaks_stay_a_concern_for_a_model_that_kept_no_record_of_its_images(photos):
    checks = partwise.load(FIXTURES / "format-1/scratch").audit(photos / "test").checks
    assert [check.verdict for check in checks if check.name == "unseen"] == ["concerns"]


@pytest.mark.parametrize("private", [False, True])
def test_a_model_keeps_the_warnings_about_its_data(run, photos, tmp_path, private):
    data, out = shutil.copytree(photos, tmp_path / "data"), tmp_path / "model"
    shutil.copy(data / "train/bar/0.png", data / "test/bar/leaked.png")
    (data / "train/ring/50.png").write_bytes(b"")
    options = {"epochs": 6, "settings": {"width": 0.25}, "skip_bad": True, "private": private}
    model = partwise.train(data, out, **options)
    assert {"leak", "unreadable"} <= {notice.kind for notice in model.info.caveats}
    report = (out / "report.html").read_text(encoding="utf-8")
    for text in (run("info", out).stdout, report, model.audit(photos).to_html()):
        assert re.search(r"\b1 of [\w ]*24\b[^.]*ring", text)
        assert ("leaked.png" in text) != private
    moved = model.audit(data.rename(tmp_path / "moved data"), skip_bad=True)
    assert set(Counter(notice.kind for notice in moved.caveats).values()) == {1}


def test_under_bfloat16_all_agree_and_nothing_is_computed_twice(
    backbone, photos, monkeypatch, logged
):
    monkeypatch.setenv("PARTWISE_PRECISION", "bfloat16")
    model = partwise.train(photos, backbone=backbone, image_size=56, epochs=3)
    logged.clear()
    with logged.at_level("DEBUG", "partwise"):
        audited = model.audit(photos).metrics
    assert re.findall(r"(\d+) to compute", logged.text) == ["0"]
    for metrics in (audited, model.evaluate(photos)):
        assert metrics.confusion == model.metrics.confusion
        assert metrics.mean_gap == pytest.approx(model.metrics.mean_gap, abs=0.01)
