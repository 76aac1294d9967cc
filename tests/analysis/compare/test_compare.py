import itertools
import json

import numpy as np
import pytest
from scipy.stats import binomtest
from support import FIXTURES, assert_mentions

import partwise
from partwise.analysis.compare.compare import paired_p_value


def test_without_groups_the_test_is_mcnemars():
    gains = np.array([1] * 12 + [-1] * 3 + [0] * 20)
    assert paired_p_value(gains, np.arange(35)) == pytest.approx(binomtest(12, 15).pvalue)
    assert paired_p_value(np.zeros(4, int), np.arange(4)) == 1


@pytest.mark.parametrize("seed", range(3))
def test_with_groups_it_counts_every_way_to_flip_their_signs(seed):
    generator = np.random.default_rng(seed)
    gains, groups = generator.choice([-1, 0, 1, 1], 40), generator.integers(0, 8, 40)
    totals = [gains[groups == group].sum() for group in range(8)]
    sums = [np.dot(signs, totals) for signs in itertools.product((-1, 1), repeat=8)]
    assert paired_p_value(gains, groups) == pytest.approx(np.mean(np.abs(sums) >= abs(gains.sum())))


def test_fixed_and_broken_are_where_the_two_predictions_differ(patch_model, photos, run, tmp_path):
    old, images = FIXTURES / "format-1/scratch", sorted((photos / "test").glob("*/*.png"))
    table = tmp_path / "test.csv"
    # Some wrong labels, so that both models make mistakes, and one group for each class.
    labels = {str(path): path.parent.name for path in images} | dict.fromkeys(
        map(str, images[:3]), "ring"
    )
    rows = (f"{path},{label},{label}\n" for path, label in labels.items())
    table.write_text("path,label,group\n" + "".join(rows))
    was, is_now = (
        {
            answer.path
            for answer in partwise.load(folder).predict(images)
            if answer.label == labels[answer.path]
        }
        for folder in (old, patch_model)
    )
    page = tmp_path / "changes.html"
    found = json.loads(run("compare", old, patch_model, table, "--json", "--out", page).stdout)
    assert was != is_now
    assert (set(found["fixed"]), set(found["broken"])) == (is_now - was, was - is_now)
    assert (found["old_accuracy"], found["new_accuracy"]) == (len(was) / 24, len(is_now) / 24)
    assert sum(change["fixed"] for change in found["per_class"].values()) == len(found["fixed"])
    assert found["p_value"] >= 2 / 2**3  # Three groups can't show more.
    assert found["old_rejected_share"] == 0
    explained = min(6, len(found["fixed"])) + min(6, len(found["broken"]))
    assert page.read_text("utf-8").count("<article") == 2 * explained


def test_comparing_on_training_images_is_called_out(patch_model, scratch_model, photos):
    found = partwise.load(scratch_model).compare(partwise.load(patch_model), photos / "train")
    assert [notice.kind for notice in found.caveats] == ["leak", "leak"]
    assert_mentions(found.caveats[0].message, 72, "old")
