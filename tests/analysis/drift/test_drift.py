import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from support import FIXTURES, assert_mentions, plates, refused, shapes, write_classes

import partwise
from partwise.analysis.drift.differences import FALSE_ALARMS, Difference, find_differences
from partwise.analysis.drift.drift import HEADLINES
from partwise.analysis.drift.effects import Sign, Signs
from partwise.training.diagnostics.profile import Profile, Sample

IMAGES, LABELS = shapes(12, seed=7)


def kinds(model, images):
    return {cause.kind for cause in model.drift(list(images)).causes}


@pytest.mark.parametrize("name", ["scratch_model", "patch_model"])
def test_each_change_is_named_and_an_untouched_batch_passes(name, request):
    model = partwise.load(request.getfixturevalue(name))
    assert kinds(model, IMAGES) == set()
    dark = kinds(model, (IMAGES * 0.6).astype(np.uint8))
    assert "darker" in dark
    assert not dark & {"blurred", "brighter", "less_contrast"}
    assert "blurred" in kinds(model, gaussian_filter(IMAGES, (0, 1, 1)))


def test_another_mix_names_the_class_that_grew_and_raises_no_alarm(patch_model):
    found = partwise.load(patch_model).drift(list(shapes(24, seed=8)[0][:24]))
    (mix,) = (cause for cause in found.causes if cause.kind == "class_mix")
    assert_mentions(mix.message, "'bar'")
    assert (found.verdict, found.drifted, mix.affects_answers) == ("harmless", False, False)


def test_good_parts_raise_no_alarm_and_defects_do(defect_model):
    model = partwise.load(defect_model)
    good, cracked = ([x for x, _ in plates(24, fault, seed=5)] for fault in (None, "crack"))
    assert not model.drift(good).drifted
    assert model.drift(good[:6] + cracked[:18]).verdict == "drifted"


def test_a_small_batch_is_too_few_or_all_unfamiliar(patch_model):
    model = partwise.load(patch_model)
    few, strangers = model.drift(list(IMAGES[:3])), model.drift(list(255 - IMAGES[:3]))
    assert (few.verdict, few.drifted) == ("too_few", False)
    assert (strangers.verdict, strangers.drifted) == ("all_unfamiliar", True)
    for found in (few, strangers):
        assert f"<h1>{HEADLINES[found.verdict]}</h1>" in found.to_html()


def test_another_shape_size_or_format_is_named(scratch_model):
    model, images = partwise.load(scratch_model), list(map(Image.fromarray, IMAGES[:2]))
    images[0].save(jpeg := io.BytesIO(), "JPEG", quality=95)
    batch = [jpeg, images[0].resize((56, 56)), images[1].resize((50, 28))]
    assert kinds(model, batch) >= {"other_compression", "other_size", "other_shape"}


def test_a_new_look_with_which_the_defects_vanish_is_never_harmless():
    nothing = np.zeros(200, bool)
    signs = Signs((Sign("hands over", nothing, 0.05), Sign("flags", nothing, 0.5)), 100, 1)
    blur = Difference("blurred", "", 1, 0, 0, np.arange(200), is_new=True)
    assert signs.effect(blur, moved=100).affects_answers
    assert signs.effect(blur, moved=0).affects_answers is False
    some = Difference("blurred", "", 1, 0, 0, np.arange(26), is_new=True)
    assert signs.effect(some, moved=100).affects_answers is False  # A batch of good parts alone.


def test_a_few_odd_images_in_a_large_batch_are_too_few_to_be_called_harmless(patch_model):
    wider = [Image.fromarray(image).resize((34, 28)) for image in IMAGES[::6]]
    found = partwise.load(patch_model).drift([*np.delete(IMAGES, np.s_[::6], 0), *wider])
    assert ([cause.kind for cause in found.causes], found.verdict) == (["other_shape"], "too_few")


def test_close_figures_are_printed_apart():
    def profile(familiarity):
        columns = np.ones((30, 6)), np.full(30, familiarity), np.zeros(30, int)
        return Profile(*(Sample(values, 30) for values in columns))

    (cause,) = find_differences(profile(1.0003), profile(0.9982), "ab")
    assert_mentions(cause.message, "0.998", "1.000")


def test_a_few_strangers_in_a_batch_are_found_and_shown(scratch_model, run, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (12, 28, 28), np.uint8)
    batch = write_classes(tmp_path / "batch", [*IMAGES, *noise], [*LABELS, *["noise"] * 12])
    page = tmp_path / "drift.html"
    found = json.loads(
        run("drift", scratch_model, batch, "--json", "--strict", "--out", page, status=4).stdout
    )
    cause = next(cause for cause in found["causes"] if cause["kind"] == "sharper")
    assert found["drifted"]
    assert {Path(path).parent.name for path in cause["examples"]} == {"noise"}
    assert Path(cause["examples"][0]).name in page.read_text("utf-8")


def test_batches_like_the_training_images_are_rarely_flagged():
    generator = np.random.default_rng(0)

    def profile(count):
        columns = generator.normal(1, 1, (count, 6)), generator.normal(0, 1, count)
        labels = generator.integers(0, 3, count)
        return Profile(*(Sample(values, count) for values in (*columns, labels)))

    flagged = [bool(find_differences(profile(40), profile(20), "abc")) for _ in range(25)]
    assert np.mean(flagged) <= 2 * FALSE_ALARMS


def test_an_older_model_says_how_to_get_a_reference(run, photos):
    with refused("no_reference", "--from"):
        run("drift", FIXTURES / "format-2/scratch", photos)
