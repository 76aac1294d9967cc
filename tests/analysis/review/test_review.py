import csv
import html
import json
import shutil
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from support import (
    FIXTURES,
    MARKUP_IN_FILE_NAME,
    assert_mentions,
    refused,
    shapes,
    snapshot,
    write_classes,
)

import partwise
from partwise.analysis.review.selection import _greedy_picks, choose
from partwise.decision.base import Decision
from partwise.model import bundle_of

WRONG = {"wrong-bar.png": "bar", "wrong-cross.png": "cross", "wrong-ring.png": "ring"}


def suggestions(items):
    return {Path(item.path).name: item.suggested for item in items}


def test_wrong_labels_come_first_in_review_the_report_and_the_audit(misled_model, mislabelled):
    model = partwise.load(misled_model)
    items = model.review().items
    assert suggestions(items[:3]) == WRONG
    assert all(item.label == Path(item.path).parent.name != item.suggested for item in items)
    audited = [
        doubt for doubt in model.audit(mislabelled).doubtful_labels if doubt.split == "train"
    ]
    assert [(doubt.path, doubt.read_as) for doubt in audited] == [
        (i.path, i.suggested) for i in items
    ]
    section = (misled_model / "report.html").read_text("utf-8").split('id="doubts"')[1]
    assert all(name in section for name in WRONG)
    longer = model.review(limit=len(items) + 1).items
    assert (longer[:-1], longer[-1].reason) == (items, "unsure")


def test_moved_data_are_found_by_content(misled_model, mislabelled, tmp_path):
    model, moved = partwise.load(misled_model), shutil.copytree(mislabelled, tmp_path / "moved")
    expected = [
        replace(item, path=item.path.replace(str(mislabelled), str(moved)))
        for item in model.review().items
    ]
    assert list(model.review(data=moved).items) == expected


def test_neighbours_judge_the_labels_that_no_fold_did(scratch_model, mislabelled):
    review = partwise.load(scratch_model).review(data=mislabelled)
    assert review.images == 72
    assert suggestions(review.items[:3]) == WRONG


@pytest.mark.parametrize("name", ["format-1/patches", "format-2/private", "format-2/icaps"])
def test_a_model_that_keeps_no_predictions_asks_for_the_data(name, photos):
    model = partwise.load(FIXTURES / name)
    assert bundle_of(model).opinions is None
    with refused("data_needed", "`data`"):
        model.review()
    assert len(model.review(photos / "test", limit=3).items) == 3


def test_the_table_is_left_to_fill_in_and_then_never_replaced(misled_model, run, tmp_path):
    table = tmp_path / "doubts.csv"
    for _ in range(2):
        printed = run("review", misled_model, "--limit", 3, "--out", table, "--json").stdout
    lines = list(map(json.loads, printed.splitlines()))
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    assert [(row["path"], row["label"], row["given"], row["suggested"]) for row in rows] == [
        (line["path"], "", line["label"], line["suggested"]) for line in lines
    ]
    table.write_bytes(filled := table.read_bytes().replace(b".png,,", b".png,bar,", 1))
    with refused("destination", table, "--force"):
        run("review", misled_model, "--out", table)
    assert table.read_bytes() == filled


def test_new_images_are_chosen_once_and_the_strange_one_among_them(
    patch_model, photos, run, write, tmp_path
):
    pool = write_classes(tmp_path / "pool", *shapes(6, seed=5))
    strange = f"{MARKUP_IN_FILE_NAME}strange.png"
    write(f"pool/{strange}", pixels=np.full((28, 28), 255, np.uint8))
    shutil.copy(pool / "bar/0.png", pool / "copy.png")
    shutil.copy(photos / "train/bar/0.png", pool / "trained.png")
    shutil.copy(photos / "test/ring/16.png", pool / "tested.png")
    (pool / "broken.png").write_bytes(b"no image")
    before, page = snapshot(pool), tmp_path / "next.html"
    result = run("review", patch_model, pool, "--limit", 99, "--json", "--out", page, status=3)
    lines = list(map(json.loads, result.stdout.splitlines()))
    names = [Path(line["path"]).name for line in lines]
    assert len(names) == len(set(names)) == 19
    assert not {"trained.png", "tested.png"} & set(names)
    assert lines[names.index(strange)]["reason"] == "unfamiliar"
    assert {line["label"] for line in lines} == {None}
    assert html.escape(strange) in page.read_text("utf-8")
    assert snapshot(pool) == before


def test_a_batch_takes_one_of_each_uncertain_cluster_before_any_second():
    embeddings = torch.eye(4).repeat_interleave(10, 0) + 0.02 * torch.randn(40, 4)
    need = torch.tensor([1.0, 0.9, 0.8, 0.0]).repeat_interleave(10)
    assert sorted(at // 10 for at in choose(embeddings, None, need, 3)) == [0, 1, 2]
    familiar = torch.tensor([1.0, 0, 0, 0]).repeat_interleave(10)
    assert sorted(at // 10 for at in choose(embeddings, familiar, need, 2)) == [1, 2]
    assert sorted(choose(torch.ones(3, 4), None, torch.zeros(3), 5)) == [0, 1, 2]


def test_lazy_picks_are_those_of_recomputing_every_gain():
    similarity, weights, covered = torch.rand(60, 60) ** 8, torch.rand(60), torch.rand(60) / 10
    picks = list(islice(_greedy_picks(similarity.fill_diagonal_(1), covered, weights), 30))
    for pick in picks:
        assert pick == ((similarity - covered).clamp_min(0) @ weights).argmax()
        covered = covered.maximum(similarity[pick])


def test_a_class_that_neighbours_cannot_tell_apart_is_left_unchecked(scratch_model, logged):
    images, labels = shapes(24, seed=3)
    labels[:6] = ["cross"] * 6  # Every cross is now a bar, and the real ones are left out.
    rows = [*range(24), *range(48, 72)]
    review = partwise.load(scratch_model).review(data=(images[rows], [labels[r] for r in rows]))
    assert review.images == 42
    assert_mentions(logged.text, "6 labels")


def test_a_close_call_gets_the_answer_of_predict(patch_model, monkeypatch):
    model, images = partwise.load(patch_model), list(shapes(1, seed=7)[0])
    exact = sorted(answer.confidence for answer in model.predict(images))
    monkeypatch.setenv("PARTWISE_PRECISION", "bfloat16")
    monkeypatch.setattr(
        Decision, "is_close_call", lambda _, outputs: np.ones(len(outputs.scores), bool)
    )
    listed = sorted(item.confidence for item in model.review(images).items)
    assert listed == pytest.approx(exact, abs=1e-5)
