"""What keeps the work linear in the classes gives the results of the work that it replaces."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from partwise.core import class_groups
from partwise.core.classifier import best_two
from partwise.core.examples import Examples
from partwise.core.method import DataProfile, RecipeOptions, Task
from partwise.methods.cbc.method import CBCMethod
from partwise.methods.cbc.nn import folded_reasoning
from partwise.methods.cbc.training.upkeep import centre_detection
from partwise.report import exemplars
from partwise.training.loop import fit

CLASSES, DEPTH, METHOD = 12, 32, CBCMethod()
TASK = Task(tuple(map(str, range(CLASSES))), (42, 42), (DEPTH, 3, 3), pretrained=True)
SETTINGS = {"mask_background": False, "epochs": 3, "max_per_class": 3}
RECIPE = METHOD.choose_recipe(
    DataProfile(6 * CLASSES, CLASSES, 42, 42, 1), RecipeOptions("patches", None, (42, 42), SETTINGS)
)


def marked_cells(seed):
    """Each class has its own direction, in one cell among noise."""
    generator, labels = torch.Generator().manual_seed(seed), torch.arange(6 * CLASSES) % CLASSES
    features = torch.randn(len(labels), DEPTH, 3, 3, generator=generator) / 8
    features[:, :, 1, seed] += 2 * F.one_hot(labels, DEPTH)
    return Examples(features, features, None, np.arange(len(labels)), labels)


@pytest.fixture(scope="module")
def weights():
    learner = fit(lambda: METHOD.learner(RECIPE, TASK), marked_cells(0), title="", seed=(0,))
    return METHOD.weights(learner)


@pytest.fixture
def model(weights):
    return METHOD.restore(RECIPE, TASK, weights)


def test_sparse_reasoning_scores_and_explains_as_the_whole_table_does(model, weights, monkeypatch):
    monkeypatch.setattr(folded_reasoning, "FEWEST_WEIGHTS", 1)
    monkeypatch.setattr(folded_reasoning, "MOST_USED", 0.5)
    sparse, inputs = METHOD.restore(RECIPE, TASK, weights), marked_cells(1).read()
    assert sparse.module.reasoning.positive.numel() <= 3 * CLASSES
    assert_close(sparse.plans(), model.plans())
    assert_close(*(each.explain(inputs, best_two, torch.float64) for each in (sparse, model)))


def test_some_components_are_located_as_among_all(model):
    inputs, positions = marked_cells(1).read(), torch.tensor([5, 2])
    expected = tuple(found[:, positions] for found in model.locate(inputs))
    assert_close(model.only(positions).locate(inputs), expected)


def test_groups_of_classes_centre_the_detection_as_all_do(model, monkeypatch):
    centre_detection(model.network, marked_cells(0))
    whole = model.network.detection.centre.clone()
    model.network.detection.centre.zero_()
    monkeypatch.setattr(class_groups, "MOST_CLASSES", 6)
    centre_detection(model.network, marked_cells(0))
    assert_close(model.network.detection.centre, whole, atol=0.05, rtol=0)


def test_a_group_of_classes_finds_the_crops_and_figures_that_all_do(model, monkeypatch):
    def searched():
        found = exemplars.find_exemplars(model, marked_cells(0), CLASSES, np.arange(6 * CLASSES))
        shown = [int(part.examples.labels[part.best].mode().values) for part in found]
        own = [reason.own_detection for row in exemplars.reasons(model, found) for reason in row]
        return min(len(part.examples) for part in found), shown, own

    every, shown, own = searched()
    for module in (class_groups, exemplars):
        monkeypatch.setattr(module, "MOST_CLASSES", 3)
    some, *in_groups = searched()
    assert some < every
    assert in_groups == [shown, pytest.approx(own)]
