import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import scores, shapes, snapshot

import partwise
from partwise.editing.history import History
from partwise.editing.repair import Paste, Pasted, Shortcut, plan_repair
from partwise.method import Examples

IMAGES, LABELS = shapes(4, seed=9)


@pytest.fixture(params=["scratch_model", "patch_model"])
def model(request):
    return partwise.load(request.getfixturevalue(request.param))


def ids(model):
    return [part.id for part in model._config.parts]


def test_a_name_reaches_sentences_and_the_report_and_needs_no_data(run, any_model, tmp_path):
    before, old = snapshot(any_model), partwise.load(any_model)
    top, name = old.explain(IMAGES[0]).evidence[0], "<b>hook</b> & \\1"
    options = ("--out", tmp_path / "new", "--data", tmp_path / "gone", "--json")
    printed = json.loads(run("edit", any_model, "--name", f"{top.id}={name}", *options).stdout)
    new = partwise.load(tmp_path / "new")
    assert f"“{name}”" in new.explain(IMAGES[0]).sentence
    page = (tmp_path / "new/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;hook&lt;/b&gt; &amp; \\1" in page
    assert not any(f"{top.name}{end}" in page for end in '<"”')
    assert printed["accuracy_before"] == printed["accuracy_after"]
    assert np.array_equal(scores(new, IMAGES), scores(old, IMAGES))
    assert snapshot(any_model) == before


def test_a_hold_stays_through_later_edits(model, tmp_path):
    part = ids(model)[0]
    model.edit(tmp_path / "a", hold=[("ring", part, "absent"), ("cross", part, "indefinite")])
    edited = partwise.load(tmp_path / "a").edit(merge=True, anchor=True)
    reasoning, at = edited.network.reasoning, ids(edited).index(part)
    assert (reasoning.negative[2, :, at] == 1).all()
    assert (reasoning.indefinite[1, :, at] == 1).all()
    assert [edit.parent_id for edit in edited.edits] == [
        model.info.model_id,
        edited.edits[0].model_id,
    ]


def test_pruning_leaves_each_class_a_component_and_recalibrates(patch_model):
    old = partwise.load(patch_model)
    new = old.edit(keep=3)
    assert len(ids(new)) == 3
    assert set(ids(new)) < set(ids(old))
    assert new.network.reasoning.importance().sum(1).tolist() == pytest.approx([1] * 3, abs=1e-4)
    assert new._config.calibration.fitted_on == "out-of-fold"
    assert new._config.calibration.temperature != old._config.calibration.temperature
    assert new.edits[-1].accuracy_before == old.info.accuracy


def test_a_drawn_component_is_detected_where_it_was_drawn_and_duplicates_merge(model):
    box = (9, 9, 14, 14) if model.info.backbone else (0, 0, 28, 28)
    grown = model.edit(add=[("ring", IMAGES[-1], box)] * 2)
    first, second = grown.edits[-1].added
    found = {item.id: item for item in grown.explain(IMAGES[-1], against="ring").evidence}
    assert found[first].value > 0.98
    merged = grown.edit(hold=[("ring", second, "free")], merge=True)
    assert second not in ids(merged)
    assert first in ids(merged)
    assert merged.edit(add=[("bar", IMAGES[0], box)]).edits[-1].added == (second + 1,)


def test_an_anchored_component_is_a_training_patch(model, photos):
    anchored = model.edit(anchor=True)
    best = dict.fromkeys(ids(anchored), 0)
    for why in anchored.explain_each(photos / "train", pictures=False):
        best |= {item.id: max(best[item.id], item.value) for item in why.evidence}
    assert min(best.values()) > 0.99


def test_a_whole_image_component_is_banned_by_removal(scratch_model):
    new = partwise.load(scratch_model).edit(ban=[0])
    assert (ids(new), new.edits[-1].repair) == ([1, 2], None)
    assert new.info.accuracy > 0.7


def test_a_sticker_is_found_and_its_ban_works():
    def stuck(seed, label):
        images, labels = shapes(40, seed=seed)
        images[np.array(labels) == label, :6, :6] = np.indices((6, 6)).sum(0) % 2 * 255
        return images, labels

    settings = {"extractor": "two-layer", "component_size": 7, "pooling": "global", "width": 0.25}
    settings |= {"components_per_class": 2, "component_start": "samples", "shift": 0, "rotation": 0}
    data, reverse = stuck(0, "bar"), stuck(1, "ring")
    model = partwise.train(data, test=reverse, epochs=12, settings=settings)
    model = model.edit(add=[("bar", data[0][0], (0, 0, 7, 7))], data=data, test=reverse)
    (sticker,) = model.edits[-1].added
    assert sticker in [one.id for one in model.suspects if one.strong]
    assert any("shortcut" in warning for warning in model.info.warnings)

    repaired = model.edit(ban=[one.id for one in model.suspects], data=data, test=reverse)
    edit = repaired.edits[-1]
    assert edit.repair.worked
    assert edit.accuracy_before < 0.8 < 0.9 < edit.accuracy_after
    assert sticker not in ids(repaired)
    assert min(edit.added) > max(ids(model))
    assert repaired.edit(keep=5, data=data, test=reverse).info.accuracy > 0.8


def test_a_ban_on_a_backbone_keeps_what_is_held(patch_model):
    old = partwise.load(patch_model)
    banned, held = ids(old)[0], ids(old)[-1]
    new = old.edit(ban=[banned], hold=[("bar", held, "absent")], names={held: "mine"})
    assert banned not in ids(new)
    assert new._config.part("mine").id == held
    assert len({part.name for part in new._config.parts}) == len(ids(new))
    assert 0 <= new.edits[-1].repair.sway_after <= 1


def test_the_repair_gives_every_class_the_shortcut_at_the_same_rate():
    labels, images = torch.arange(60) // 20, torch.zeros(60, 1, 8, 8)
    images[:16, :, :2, :2] = images[20:24, :, :2, :2] = 1
    examples = Examples(images, images, torch.nn.Identity(), np.arange(60), labels)
    regions = torch.tensor([0, 0, 0.25, 0.25]).expand(60, 1, 4)
    pastes = plan_repair(Shortcut(examples, images[:, :, 0, 0], regions))
    carriers = Pasted(images, pastes)[np.arange(60)].sum((1, 2, 3)) / 4
    assert (F.one_hot(labels).T.float() @ carriers).tolist() == [16, 16, 16]


def test_history_finds_its_images_in_another_order():
    digests = np.random.default_rng(0).integers(0, 256, (5, 16), np.uint8)
    stored = History([np.array([0, 1])], [], [Paste(0, 3, (0, 0, 1, 1))]).to_tensors(digests)
    found = History.from_tensors(stored, digests[::-1], np.ones(5, bool))
    assert (found.checks[0].tolist(), found.pastes) == ([3, 4], [Paste(4, 1, (0, 0, 1, 1))])


@pytest.mark.parametrize("name", ["scratch", "patches", "icaps"])
def test_a_model_of_format_1_gains_a_reject_rule(name):
    old = partwise.load(Path(__file__).parents[1] / "fixtures/format-1" / name)
    assert old.predict(IMAGES[0])[0].rejected is None
    new = old.edit(reject_rate=0.1, data=shapes(24))
    assert new.predict(np.full((28, 28), 255, np.uint8))[0].rejected
    assert np.allclose(scores(new, IMAGES), scores(old, IMAGES))


def test_moved_data_are_asked_for(run, photos, tmp_path):
    data = shutil.copytree(photos, tmp_path / "data")
    partwise.train(data, tmp_path / "m", epochs=6, settings={"width": 0.25})
    data.rename(tmp_path / "moved")
    command = ("edit", tmp_path / "m", "--out", tmp_path / "new", "--hold", "bar:1=absent")
    assert "is gone. Give them with --data" in run(*command, status=2).stderr
    with pytest.raises(partwise.InputError, match="aren't the images"):
        partwise.load(tmp_path / "m").edit(keep=2, data=shapes(5, seed=77))
    assert "before and" in run(*command, "--data", tmp_path / "moved").stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "nothing to change"),
        (("--ban", 99), "no component or concept '99'"),
        (("--ban", 0, "--ban", 1, "--ban", 2), "leave no component"),
        (("--keep", 0), "at least 1"),
        (("--name", "0="), "one line"),
        (("--name", "0=x", "--name", "1=X"), "already names #0"),
        (("--hold", "bar:0=maybe"), "not 'maybe'"),
        (("--hold", "bar:0=absent", "--ban", 0), "both banned and held"),
        (("--add", "bar=a.png"), "CLASS=IMAGE@"),
    ],
)
def test_refusals_write_nothing(run, scratch_model, tmp_path, options, cause):
    assert cause in run("edit", scratch_model, "--out", tmp_path / "n", *options, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_more_refusals(scratch_model, icaps_model):
    model = partwise.load(scratch_model)
    with pytest.raises(partwise.InputError, match="leaves the old model whole"):
        model.edit(scratch_model, names={0: "x"}, force=True)
    with pytest.raises(partwise.InputError, match="28 by 28"):
        model.edit(add=[("bar", IMAGES[0], (0, 0, 29, 5))])
    with pytest.raises(partwise.InputError, match="can be named"):
        partwise.load(icaps_model).edit(ban=[0])
