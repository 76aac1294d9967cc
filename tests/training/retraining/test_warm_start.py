import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support import (
    FIXTURES,
    assert_mentions,
    refused,
    shapes,
    snapshot,
    training_images,
    write_classes,
)

import partwise
from partwise.core.examples import Examples
from partwise.decision.targets import Targets
from partwise.model import bundle_of
from partwise.store.history import Paste
from partwise.training.retraining.bans import extend_pastes


def names(model):
    return {part.id: part.name for part in bundle_of(model).config.parts}


def not_kept(model):
    return " ".join(notice.message for notice in model.info.caveats if notice.kind == "not_kept")


def checks(model):
    return list(map(set, bundle_of(model).history.validated))


def squares(count):
    images = np.random.default_rng(0).integers(0, 70, (count, 28, 28), np.uint8)
    images[:, 6:22, 6:22] += 180
    return images


def test_a_new_class_keeps_ids_names_holds_the_rule_and_the_folds(patch_model, photos, tmp_path):
    first, second, *_ = names(loaded := partwise.load(patch_model))
    rule = {"reject_rate": 0.2, "positive": "ring", "min_recall": 0.8}
    old = loaded.edit(names={first: "stem"}, hold=[("ring", second, "present")], **rule)
    data = shutil.copytree(photos, tmp_path / "data")
    write_classes(data / "train", squares(8), ["block"] * 8)  # It moves the later classes' indices.
    new = partwise.train(data, from_model=old)

    assert new.classes == ("bar", "block", "cross", "ring")
    assert names(old).items() < names(new).items()
    assert min(names(new).keys() - names(old).keys()) >= bundle_of(old).config.next_id
    bundle, at = bundle_of(new), list(names(new)).index(second)
    assert bundle.method.holds(bundle.recipe, bundle.config.task, bundle.weights) == [
        (3, second, "present")
    ]
    assert new.network.reasoning.positive[3, 0, at].item() == 1
    assert new.network.components.values[at].equal(old.network.components.values[at])
    assert bundle.decision.targets == Targets(**rule)
    assert all(was < now for was, now in zip(checks(old), checks(new), strict=True))
    assert (new.info.view, new.edits, not_kept(new)) == (old.info.view, old.edits, "")
    assert {answer.label for answer in new.predict(list(squares(8)))} == {"block"}


def test_corrections_add_up_over_rounds_and_leave_the_data_alone(
    scratch_model, photos, run, tmp_path
):
    pool, before = write_classes(tmp_path / "pool", squares(6), ["x"] * 6), snapshot(photos)
    rounds = ["".join(f"{path},block\n" for path in pool.glob("x/*")), "train/bar/0.png,block\n"]
    model = scratch_model
    for number, rows in enumerate(rounds):
        (table := tmp_path / "fixes.csv").write_text("path,label\n" + rows)
        arguments = ("--from", model, "--corrections", table, "--out", tmp_path / str(number))
        result = run("train", photos, *arguments, "--json")
        model = json.loads(result.stdout)["model"]
    assert_mentions(result.stderr, "1 label", "6 images")
    assert snapshot(photos) == before
    new, moved = partwise.load(model), shutil.copytree(photos, tmp_path / "moved")
    assert checks(partwise.load(scratch_model))[0] <= checks(new)[0]
    labelled = {Path(item.path): item.label for item in new.review(data=moved, limit=99).items}
    assert (len(labelled), labelled[moved / "train/bar/0.png"]) == (78, "block")
    assert new.edit(reject_rate=0.1, data=moved).info.training_images == new.info.training_images


def test_it_says_what_went_with_a_missing_class_and_what_it_has_seen(scratch_model):
    images, labels = shapes(24)
    old, seen = partwise.load(scratch_model), (images[:5], labels[:5])
    new = partwise.train((images[:48], labels[:48]), test=seen, from_model=old)
    assert set(names(new).values()) == {"bar pattern", "cross pattern"}
    assert_mentions(not_kept(new), "'ring'", "'ring pattern'")
    (leak,) = (notice for notice in new.info.caveats if notice.kind == "leak")
    assert "from_model" not in leak.message  # These data leak too, so training afresh is no help.


def test_a_leak_is_told_once_however_often_a_model_goes_on(scratch_model):
    images, labels = shapes(24)
    model = partwise.load(scratch_model)
    for tested in (5, 9):
        data, test = (images[tested:], labels[tested:]), (images[:tested], labels[:tested])
        model = partwise.train(data, test=test, from_model=model, epochs=1, report=False)
        (leak,) = (notice for notice in model.info.caveats if notice.kind == "leak")
        assert "from_model" in leak.message


def test_good_parts_then_defects_keep_the_threshold(backbone):
    images, labels = shapes(24)
    options = {"normal": "bar", "false_alarms": 0.3, "backbone": backbone, "image_size": 56}
    model = partwise.train((images[:24], labels[:24]), epochs=3, **options)
    for count in (30, 54):
        old, model = model, partwise.train((images[:count], labels[:count]), from_model=model)
        assert bundle_of(model).decision.targets == bundle_of(old).decision.targets
        assert names(old).items() < names(model).items()
    assert model.classes == ("bar", "cross", "ring", "unusual")
    assert model.info.settings["on_residuals"]
    assert all(item.suggested != "unusual" or item.label == "bar" for item in model.review().items)


@pytest.mark.parametrize("name", ["format-1/patches", "format-2/edited", "format-2/certified"])
def test_a_released_model_goes_on_and_gains_what_it_lacked(name):
    old, data = partwise.load(FIXTURES / name), training_images()
    new = partwise.train(data, from_model=old, epochs=1)
    assert names(new) == names(old)
    assert new.drift(data[0]).images == len(data[0])
    was, now = (bundle_of(model).history for model in (old, new))
    assert (now.pastes, now.anchored) == (was.pastes, was.anchored)


def test_concepts_are_learned_afresh_and_it_says_so(icaps_model, photos):
    new = partwise.train(photos, from_model=icaps_model, epochs=4, report=False)
    assert "concepts" in not_kept(new)


@pytest.mark.parametrize(
    ("options", "option"),
    [
        ({"image_size": 56}, "`image_size`"),
        ({"settings": {"width": 2}}, "`settings`"),
        ({"normal": "bar"}, "`normal`"),
    ],
)
def test_another_view_or_network_is_refused(scratch_model, photos, options, option):
    with refused("bad_setting", option):
        partwise.train(photos, from_model=scratch_model, **options)


def test_a_ban_reaches_new_images_at_the_old_rate():
    labels = torch.tensor([0] * 4 + [1] * 4 + [0] * 2 + [1] * 6 + [2] * 10)
    examples = Examples(None, None, None, np.arange(len(labels)), labels)
    old = [Paste(target, 0, (0, 0, 0.1, 0.1)) for target in (4, 5)]
    added = extend_pastes(old, examples, examples.rows >= 8)[2:]
    assert labels[[paste.target for paste in added]].bincount().tolist() == [0, 3, 5]
    assert min(paste.target for paste in added) >= 8
