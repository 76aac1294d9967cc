import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from partwise.trust import faithfulness, suspects

SPOT, ELSEWHERE = (0.2, 0.2, 0.4, 0.4), (0.7, 0.7, 0.9, 0.9)


def sees_the_spot(images):
    spot = images[:, 0, 4:8, 4:8].mean((1, 2))
    return torch.stack([spot, torch.zeros_like(spot)], 1)


@pytest.mark.parametrize(("box", "passed"), [(SPOT, True), (ELSEWHERE, False)])
def test_wrong_boxes_fail(box, passed):
    image = torch.zeros(1, 20, 20)
    image[:, 4:8, 4:8] = 1
    images = [(image, sees_the_spot(image[None])[0], [box])] * 60
    found = faithfulness.measure_faithfulness(sees_the_spot, images)
    assert found.passed is passed
    assert found.evidence_drop == pytest.approx(0.96 if passed else 0)
    assert 0 < found.random_drop < 0.2


def test_pointing_skips_empty_masks_and_counts_no_box_as_a_miss():
    mask = np.zeros((10, 40), bool)
    mask[2:4, 8:16] = True
    pairs = [(SPOT, mask), (ELSEWHERE, mask), (None, mask), (SPOT, np.zeros_like(mask))]
    found = faithfulness.measure_pointing(pairs)
    assert (found.images, found.share, found.chance) == pytest.approx((3, 1 / 3, 0.04))


def test_a_sticker_is_identical_wherever_it_lies_and_flat_background_is_not():
    crops, sticker = torch.rand(10, 3, 40, 40), torch.rand(3, 28, 28)
    assert suspects.identical_pixels(crops) == suspects.identical_pixels(crops * 0) == 0
    for crop, (y, x) in zip(crops, torch.randint(3, 10, (10, 2)), strict=True):
        crop[:, y : y + 28, x : x + 28] = sticker + torch.randn(3, 28, 28) / 100
    assert suspects.identical_pixels(crops) == 1


def test_places_and_groups():
    scattered, corner = torch.rand(200, 2), torch.rand(200, 2) / 20
    assert suspects.fixed_place(scattered) < 0.1
    assert suspects.fixed_place(corner) == suspects.on_border(corner) == 1
    everywhere = np.repeat(["a", "b", "c"], 10)
    assert suspects.one_group(everywhere[:10], everywhere) == (1, "a")
    assert suspects.one_group(everywhere[:10], everywhere[[*range(11), 29]])[0] == 0


def test_the_page_names_leaks_and_wrong_labels(run, any_model, photos, tmp_path):
    data = shutil.copytree(photos, tmp_path / "data")
    shutil.copy(data / "train/bar/0.png", data / "test/bar/leaked.png")
    for number in range(48, 54):
        (data / f"train/ring/{number}.png").rename(data / f"train/bar/<b>{number}.png")
    printed = json.loads(
        run("audit", any_model, data, "--out", tmp_path / "a.html", "--json").stdout
    )
    assert ["leaked.png" in leak for leak in printed["leaks"]] == [True]
    assert any("<b>" in one["path"] for one in printed["doubtful_labels"])
    assert (printed["bias"] is None) == (any_model.name != "icaps")
    assert (printed["faithfulness"]["evidence_drop"] is None) == (any_model.name != "patches")
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "leaked.png" in page
    assert "<b>4" not in page.split("Labels that may be wrong")[1]


def test_masks(run, patch_model, photos, tmp_path):
    options = ("--out", tmp_path / "a.html", "--masks", tmp_path / "masks")
    (tmp_path / "masks/ring").mkdir(parents=True)
    assert "No mask" in run("audit", patch_model, photos, *options, status=2).stderr
    for image in (photos / "test/ring").iterdir():
        Image.new("L", (50, 50), 1).save(tmp_path / "masks/ring" / image.name)
    done = run("audit", patch_model, photos, *options)
    assert "16 of 24 images have no mask" in done.stderr
    assert "and 100.0% by chance" in done.stdout


def test_only_an_earlier_audit_is_replaced(run, scratch_model, photos, tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    run("audit", scratch_model, photos, "--out", tmp_path / "mine.html", status=2)
    assert (tmp_path / "mine.html").read_text() == "mine"
