"""Merging, thresholds and the test of boxes, on images whose cells are their pixels."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from partwise.core.classifier import best_two
from partwise.core.examples import Examples
from partwise.core.method import DataProfile, RecipeOptions, Task
from partwise.methods.cbc.method import CBCMethod
from partwise.methods.cbc.training.refinement import best_shift, depends_on_whole_image, shifted
from partwise.methods.cbc.training.upkeep import merge_duplicates
from partwise.training.loop import fit

METHOD = CBCMethod()
TASK = Task(("good", "crack"), (140, 140), (4, 10, 10), pretrained=True)
RECIPE = METHOD.choose_recipe(
    DataProfile(40, 2, 140, 140, 1), RecipeOptions("patches", None, (140, 140), {})
)
METAL, CRACK, INTACT, STAIN = torch.eye(4)


def encode(pixels):
    """White cells are cracks. Where there is none, the corner cell knows it, as a late block's."""
    cells = F.avg_pool2d(pixels, 14)
    cracked = cells > 0.9
    features = CRACK[:, None, None].where(cracked, METAL[:, None, None])
    features[~cracked.flatten(1).any(1), :, 0, 0] = INTACT
    return features


@pytest.fixture
def examples():
    labels, pixels = torch.arange(40) % 2, torch.full((40, 1, 140, 140), 0.3)
    for image in pixels[1::2]:
        y, x = 14 * torch.randint(2, 9, (2,))
        image[:, y : y + 14, x : x + 14] = 1
    return Examples(encode(pixels), pixels, encode, np.arange(40), labels)


def weights_of(components, owners):
    learner = METHOD.learner(replace(RECIPE, components=len(owners)), TASK)
    network = learner.network.requires_grad_(False)
    network.components.values[:, :, 0, 0] = F.normalize(torch.stack(components))
    network.reasoning.a[:, 0, :, 0, 0] = F.one_hot(torch.tensor(owners), 2).T
    network.reasoning.b.zero_()
    return METHOD.weights(learner)


def test_only_the_box_that_holds_its_evidence_is_drawn(examples):
    weights = weights_of([METAL, INTACT, CRACK], [0, 0, 1])
    marks = depends_on_whole_image(METHOD.restore(RECIPE, TASK, weights), examples)
    assert marks.tolist() == [True, True, False]
    model = METHOD.restore(RECIPE, TASK, {**weights, "whole_image": marks})
    terms = model.explain(examples[:2].read(), best_two, torch.float32)
    assert terms.values[0, :2].min() > 0.9
    assert terms.regions.any(2).tolist() == [[False] * 3, [False, False, True]]
    assert [one.whole_image for one in model.previews()] == marks.tolist()


def test_duplicates_merge_and_keep_their_share_of_the_reasoning(examples):
    weights = weights_of([INTACT, CRACK + STAIN / 4, CRACK - STAIN / 4, METAL], [0, 1, 1, 1])
    network = METHOD.restore(RECIPE, TASK, weights).network
    before = network(examples.read())
    merge_duplicates(network, examples, 0.7)
    shares = network.reasoning.importance()[1]
    torch.testing.assert_close(shares, torch.tensor([0, 2 / 3, 0, 1 / 3]))
    torch.testing.assert_close(network.components.values[1].flatten(), CRACK)
    torch.testing.assert_close(network(examples.read()), before, atol=0.02, rtol=0)


def test_thresholds_fall_when_unseen_defects_are_fainter(examples):
    weights = weights_of([CRACK], [1])
    weights["reasoning.b"][0] = 1
    faint = examples.inputs + 2 * STAIN[:, None, None]
    model = METHOD.restore(RECIPE, TASK, weights)
    assert not model.network(faint).argmax(1).any()
    shift = best_shift([(model, replace(examples, inputs=faint))])
    network = METHOD.restore(RECIPE, TASK, shifted(weights, shift)).network
    assert torch.equal(network(faint).argmax(1), examples.labels)


def test_a_normal_class_is_explained_by_what_it_lacks(examples):
    features = examples.inputs + torch.randn(40, 4, 10, 10) / 20
    features[:, :, 0, 0] = METAL
    learner = fit(
        lambda: METHOD.learner(RECIPE, TASK),
        replace(examples, inputs=features),
        title="",
        seed=(0,),
    )
    model = METHOD.restore(RECIPE, TASK, METHOD.weights(learner))
    present, absent = model.plans()
    assert present.argmax(0).all()  # Every component is a crack's.
    assert absent[0].sum() > 0.9
    assert torch.equal(model.module(features).argmax(1), examples.labels)
