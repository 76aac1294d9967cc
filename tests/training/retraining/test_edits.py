import json
import re
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import (
    FIXTURES,
    assert_mentions,
    refused,
    scores,
    shapes,
    snapshot,
    training_images,
    write_classes,
)

import partwise
from partwise.core.examples import Examples
from partwise.core.figures import ComponentPreview
from partwise.core.naming import named_parts
from partwise.core.outputs import Part
from partwise.core.results import ClassSummary, EvaluationSummary, Repair
from partwise.core.wording import percent
from partwise.methods.cbc.editing.draft import Draft
from partwise.methods.cbc.editing.refitting import _with_bearable_holds
from partwise.model import bundle_of
from partwise.training.retraining.bans import Pasted, Shortcut, plan_repair
from partwise.training.retraining.summary import before_and_after, remarks, summarised

IMAGES, LABELS = shapes(4, seed=9)


@pytest.fixture(params=["scratch_model", "patch_model"])
def model(request):
    return partwise.load(request.getfixturevalue(request.param))


def ids(model):
    return [part.id for part in bundle_of(model).config.parts]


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
    assert printed["before"] == printed["after"]
    assert np.array_equal(scores(new, IMAGES), scores(old, IMAGES))
    assert snapshot(any_model) == before


def test_a_hold_stays_through_later_edits(model, tmp_path):
    part = ids(model)[0]
    model.edit(tmp_path / "a", hold=[("ring", part, "absent"), ("cross", part, "indefinite")])
    edited = partwise.load(tmp_path / "a").edit(merge=True, anchor=True)
    reasoning, at = edited.network.reasoning, ids(edited).index(part)
    assert (reasoning.negative[2, :, at] > 0.1).all()
    assert (reasoning.positive[2, :, at] == 0).all()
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
    assert bundle_of(new).decision.fitted_on == "out-of-fold"
    assert bundle_of(new).decision.temperature != bundle_of(old).decision.temperature
    assert new.edits[-1].before.accuracy == old.info.accuracy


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
    assert sticker in [suspect.id for suspect in model.suspects if suspect.strong]
    assert any(x.kind == "shortcut" and f"#{sticker}" in x.message for x in model.info.caveats)

    repaired = model.edit(ban=[suspect.id for suspect in model.suspects], data=data, test=reverse)
    edit = repaired.edits[-1]
    assert edit.repair.worked
    assert edit.before.accuracy < 0.8 < 0.9 < edit.after.accuracy
    assert sticker not in ids(repaired)
    assert min(edit.added) > max(ids(model))
    assert repaired.edit(keep=5, data=data, test=reverse).info.accuracy > 0.8


def test_a_ban_on_a_backbone_keeps_what_is_held_or_named(patch_model):
    old = partwise.load(patch_model)
    banned, held = ids(old)[0], ids(old)[-1]
    names = {part: f"mine {part}" for part in ids(old)[1:-1]}
    new = old.edit(names=names).edit(
        ban=[banned], hold=[("bar", held, "absent")], names={held: "mine"}
    )
    assert all(bundle_of(new).config.part(name).id == part for part, name in names.items())
    assert banned not in ids(new)
    assert bundle_of(new).config.part("mine").id == held
    assert len({part.name for part in bundle_of(new).config.parts}) == len(ids(new))
    present, absent = bundle_of(new).engine.classifier.plans()
    bar, position = new.classes.index("bar"), ids(new).index(held)
    assert absent[bar, position] > present[bar, position] == 0
    assert new.edits[-1].repair is not None


def test_the_repair_gives_every_class_the_shortcut_at_the_same_rate():
    labels, images = torch.arange(60) // 20, torch.zeros(60, 1, 8, 8)
    images[:16, :, :2, :2] = images[20:24, :, :2, :2] = 1
    examples = Examples(images, images, torch.nn.Identity(), np.arange(60), labels)
    regions = torch.tensor([0, 0, 0.25, 0.25]).expand(60, 1, 4)
    pastes = plan_repair(Shortcut(examples, images[:, :, 0, 0], regions))
    carriers = Pasted(examples, pastes)[np.arange(60)].sum((1, 2, 3)) / 4
    assert (F.one_hot(labels).T.float() @ carriers).tolist() == [16, 16, 16]


def test_an_edit_finds_its_images_in_another_order():
    old, (images, labels) = partwise.load(FIXTURES / "format-2/edited"), training_images()
    new = old.edit(reject_rate=0.2, data=(images[::-1], labels[::-1]))
    was, now = (bundle_of(model).history for model in (old, new))
    assert list(map(set, now.validated)) == list(map(set, was.validated))
    assert now.pastes == was.pastes != []


@pytest.mark.parametrize("name", ["scratch", "patches", "icaps"])
def test_a_model_of_format_1_gains_a_reject_rule(name):
    old = partwise.load(FIXTURES / "format-1" / name)
    assert old.predict(IMAGES[0])[0].rejected is None
    new = old.edit(reject_rate=0.1, data=shapes(24))
    assert new.predict(np.full((28, 28), 255, np.uint8))[0].rejected
    assert np.allclose(scores(new, IMAGES), scores(old, IMAGES))


def test_moved_data_are_asked_for(run, photos, tmp_path):
    data = shutil.copytree(photos, tmp_path / "data")
    partwise.train(data, tmp_path / "m", epochs=6, settings={"width": 0.25})
    data.rename(tmp_path / "moved")
    command = ("edit", tmp_path / "m", "--out", tmp_path / "new", "--hold", "bar:1=absent")
    with refused("data_needed", "--data"):
        run(*command)
    with refused("bad_edit", "`data`"):
        partwise.load(tmp_path / "m").edit(keep=2, data=shapes(5, seed=77))
    assert " 24 test " in run(*command, "--data", tmp_path / "moved").stdout


@pytest.mark.parametrize(
    ("options", "kind", "facts"),
    [
        ((), "bad_edit", ("--ban", "--keep")),
        (("--ban", 99), "unknown_part", ("'99'",)),
        (("--ban", 0, "--ban", 1, "--ban", 2), "bad_edit", ("component",)),
        (("--keep", 0), "bad_edit", ("--keep", 0)),
        (("--name", "0="), "bad_edit", ("#0", 80)),
        (("--name", "0=x", "--name", "1=X"), "bad_edit", ("'X'", "#0")),
        (("--hold", "bar:0=maybe"), "bad_edit", ("'maybe'",)),
        (("--hold", "bar:0=absent", "--ban", 0), "bad_edit", ("#0",)),
        (("--add", "bar=a.png"), "bad_edit", ("--add", "bar=a.png")),
    ],
)
def test_refusals_write_nothing(run, scratch_model, tmp_path, options, kind, facts):
    with refused(kind, *facts):
        run("edit", scratch_model, "--out", tmp_path / "n", *options)
    assert not list(tmp_path.iterdir())


def test_more_refusals(scratch_model, icaps_model):
    model = partwise.load(scratch_model)
    with refused("destination", "`out`"):
        model.edit(scratch_model, names={0: "x"}, force=True)
    with refused("bad_edit", "0,0,29,5", 28):
        model.edit(add=[("bar", IMAGES[0], (0, 0, 29, 5))])
    with refused("bad_edit", "concepts"):
        partwise.load(icaps_model).edit(ban=[0])


def plans(model):
    """For each class, each component's weight: positive if it must be present."""
    present, absent = bundle_of(model).engine.classifier.plans()
    rows = (dict(zip(ids(model), row, strict=True)) for row in (present - absent).tolist())
    return dict(zip(model.classes, rows, strict=True))


def test_a_hold_changes_no_other_class_and_adds_no_need(model):
    before = plans(model)
    part = max(before["bar"], key=before["bar"].get)
    edited = model.edit(hold=[("ring", part, "absent")])
    after = plans(edited)
    assert (after["bar"], after["cross"]) == (before["bar"], before["cross"])
    assert after["ring"].pop(part) < 0
    assert all(before["ring"][part] > 0.05 for part, need in after["ring"].items() if need > 0.05)
    assert np.array_equal(scores(edited, IMAGES)[:, :2], scores(model, IMAGES)[:, :2])


def test_pruning_spares_named_components_or_says_that_it_could_not(patch_model):
    old = partwise.load(patch_model)
    doomed = sorted(set(ids(old)) - set(ids(old.edit(keep=3))))[:2]
    named = old.edit(names=dict(zip(doomed, ("stem", "leaf"), strict=True)))
    assert set(doomed) < set(ids(named.edit(keep=3)))
    (lost,) = (edit := named.edit(keep=1).edits[-1]).lost_names
    assert lost in ("stem", "leaf")
    assert f"'{lost}'" in " ".join(remarks(edit))


def test_a_new_component_never_gets_an_old_name():
    old = [Part(0, "cat pattern"), Part(1, "ear")]
    new = [ComponentPreview(1, "dog pattern"), ComponentPreview(2, "cat pattern")]
    assert [part.name for part in named_parts(new, old)] == ["ear", "cat pattern 2"]


@pytest.mark.parametrize(
    ("repair", "verdict"),
    [
        (Repair(True, 0.9, 0.0), "#4 worked"),
        (Repair(False, 0.9, 0.8), "#4 did not work"),
        (Repair(True, 0.0, 0.0), "#4 had little to undo"),
        (None, "#4 is untested"),
    ],
)
def test_every_ban_has_a_verdict_and_claims_no_more_than_it_shows(repair, verdict):
    edit = partwise.Edit("", "a", "b", (), (4,), (), "test", repair, banned=(4,))
    assert verdict in remarks(edit)[0]


def test_a_new_rule_shows_what_it_hands_to_a_person(run, scratch_model, photos, tmp_path):
    printed = run("edit", scratch_model, "--reject-rate", 0.6, "--out", tmp_path / "new").stdout
    old, new = (
        partwise.load(folder).evaluate(photos) for folder in (scratch_model, tmp_path / "new")
    )
    assert old.rejected_share < new.rejected_share
    shares = [percent(metrics.rejected_share) for metrics in (old, new)]
    assert ["Handed", "to", "a", "person", *shares] in map(str.split, printed.splitlines())
    after = partwise.load(tmp_path / "new").edits[-1].after
    for name, row in new.per_class.items():
        counts = row.missed.images, row.handed_over.images
        assert after.per_class[name] == ClassSummary(8, *counts, round(8 - 8 * row.sensitivity))
    assert f"“{after.worst_class}”" in printed


def test_the_worst_class_is_the_one_that_misses_most(scratch_model):
    images, labels = shapes(4, seed=5)
    swapped = ["cross" if label == "ring" else label for label in labels[:-1]] + labels[-1:]
    worst = summarised(partwise.load(scratch_model).evaluate((images, swapped))).worst_class
    assert worst == "cross"


@pytest.mark.parametrize("worse", [1, 8])
def test_no_class_that_got_worse_is_left_out_of_the_table(worse):
    def summary(missed):
        classes = {f"c{n}": ClassSummary(20, missed * (n < worse), 0) for n in range(9)}
        return EvaluationSummary(0.9, 200, 0, "hard", classes | {"hard": ClassSummary(20, 9, 0)})

    *rows, worst = before_and_after(summary(0), summary(2), "test")[3:]
    assert_mentions(rows[0][0], "c0", 20)
    assert rows[0][1:] == ("0", "2")
    assert sum(int(after) for _, _, after in rows) == 2 * worse
    assert_mentions(worst[0], "hard", 20)
    assert worst[1:] == ("9", "9")


def test_a_class_got_worse_even_if_its_new_mistakes_are_handed_over():
    old, new = (
        EvaluationSummary(0.9, 20, 0.2, "a", {"a": ClassSummary(20, 0, 4, wrong)})
        for wrong in (1, 3)
    )
    title, *counts = before_and_after(old, new, "test")[3]
    assert_mentions(title, "“a”", 20)
    assert counts == ["1", "3"]


def test_more_data_are_compared_on_the_same_images_and_not_said_to_be_learnt(
    model, photos, tmp_path, logged
):
    more = shutil.copytree(photos / "train", tmp_path / "more")
    write_classes(tmp_path / "new", *shapes(2, seed=31))
    for path in tmp_path.glob("new/*/*"):
        path.rename(more / path.parent.name / f"new-{path.name}")
    edited = model.edit(data=more, reject_rate=0.3)
    edit = edited.edits[-1]
    assert (model.info.scored_on, edit.scored_on) == ("test", "validation")
    assert edit.before.images == edit.after.images != model.info.scored_images
    assert edit.before.accuracy == edit.after.accuracy
    assert edit.before.rejected_share < edit.after.rejected_share
    assert edit.unlearnt_images == 6
    assert_mentions(remarks(edit)[0], 6, "from_model")
    assert logged.messages.count(remarks(edit)[0]) == 1
    assert edited.info.training_images == model.info.training_images


@pytest.mark.parametrize(("own_detection", "weight"), [(0.9, 1), (0.45, 0.5), (0.3, 0.25)])
def test_a_hold_is_as_heavy_as_the_data_bear(scratch_model, own_detection, weight):
    bundle, each_its_own = bundle_of(partwise.load(scratch_model)), torch.eye(3)
    a = each_its_own.view(3, 1, 3, 1, 1)
    weights = {**bundle.weights, "reasoning.a": a, "reasoning.b": 0 * a}
    draft = Draft.of(bundle.recipe, bundle.config.task, weights).hold(2, 0, "absent")
    # A cross scores (0.1 + 0.9 w) / (1 + w) as a ring, which must stay below its own score.
    found = torch.where(each_its_own.bool(), own_detection, 0.1)
    detections = Examples(found, found, torch.nn.Identity(), np.arange(3), torch.arange(3))
    lightened = _with_bearable_holds(draft, torch.ones(3, dtype=torch.bool), detections)
    assert lightened.tensors["reasoning.b"][2, 0, 0].item() == weight


def test_a_hold_keeps_its_weight_in_later_training(scratch_model, photos, monkeypatch):
    monkeypatch.setattr("partwise.methods.cbc.editing.refitting.HOLD_WEIGHTS", (1 / 4,))
    edited = partwise.load(scratch_model).edit(hold=[("ring", 0, "absent")])
    trained_on = partwise.train(photos, from_model=edited, report=False)
    before, after = (
        version.network.reasoning.negative[2, 0, 0].item() for version in (edited, trained_on)
    )
    assert 0 < before == after < 1


def test_a_flagged_class_is_no_defect_and_before_is_what_training_said(backbone, run, tmp_path):
    data = write_classes(tmp_path / "data", *shapes(20))
    options = {"backbone": backbone, "image_size": 56, "epochs": 2, "reject_rate": 0.2}
    model = partwise.train(data, tmp_path / "old", **options)
    target = ("--positive", "ring", "--miss-cost", 1)
    printed = run("edit", tmp_path / "old", *target, "--out", tmp_path / "new").output
    edited = partwise.load(tmp_path / "new")
    assert edited.edits[-1].before == summarised(model.metrics)
    why = edited.explain(next(data.glob("ring/*")))
    pages = bundle_of(edited).report.decode(), why.to_html()
    for text in (printed, *(re.sub(r"(?s)<style.*?</style>|<.*?>", " ", page) for page in pages)):
        assert not re.findall(r"(?i).{0,30}(?:defect(?!.share)|good part|fails)", text)
