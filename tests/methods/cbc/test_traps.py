"""The gradient stop, the projections, and each numerical trap of CBC."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import SHAPES, shapes
from torch import nn
from torch.testing import assert_close

from partwise import cbc
from partwise.core.examples import Examples
from partwise.core.method import Task
from partwise.methods.cbc.recipes.settings import CBCRecipe
from partwise.methods.cbc.training.learner import CBCLearner

RECIPE = CBCRecipe("test", (28, 28), width=0.25, epochs=3)
DETECTIONS = [
    cbc.CosineDetection(),
    cbc.SigmoidCosineDetection(3),
    cbc.DistanceDetection(3),
    cbc.DistanceDetection(3, squared=False),
]


def siamese(*, gradient_stop=True, **switches):
    components = cbc.Components(torch.rand(3, 1, 28, 28), gradient_stop=gradient_stop)
    extractor = cbc.ConvExtractor(width=0.25, **switches)
    return cbc.CBC(extractor, components, cbc.CosineDetection(), cbc.Reasoning(2, 3))


def started(**settings):
    images, names = shapes(6)
    pixels, labels = torch.from_numpy(images)[:, None] / 255, list(map(SHAPES.index, names))
    examples = Examples(pixels, pixels, nn.Identity(), np.arange(18), torch.tensor(labels))
    learner = CBCLearner(replace(RECIPE, **settings), Task(SHAPES, (28, 28), (1, 28, 28), False))
    learner.start(examples)
    return learner, examples


@pytest.mark.parametrize("stop", [True, False])
def test_the_gradient_stop_spares_the_extractor_and_still_moves_the_components(stop):
    network = siamese(gradient_stop=stop)
    network.classify(network.features(torch.rand(4, 1, 28, 28)).detach()).sum().backward()
    assert network.components.values.grad.abs().sum() > 0
    assert all((weight.grad is None) == stop for weight in network.extractor.parameters())


def test_images_still_train_the_extractor():
    network = siamese()
    network(torch.rand(4, 1, 28, 28)).sum().backward()
    assert all(weight.grad.abs().sum() > 0 for weight in network.extractor.parameters())


def test_projection_restores_every_constraint():
    network = siamese()
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.normal_(0.5, 2)
    network.project_()
    for bounded in (network.components.values, network.reasoning.a, network.reasoning.b):
        assert (bounded.min(), bounded.max()) == (0, 1)
    for layer in network.extractor:
        if isinstance(layer, nn.Conv2d):
            assert_close(layer.weight.flatten(1).norm(dim=1), torch.ones(layer.out_channels))


@pytest.mark.parametrize("start", ["random", "identity", "biased"])
@pytest.mark.parametrize("components", [2, 3, 7])
def test_no_class_starts_all_indefinite_or_decays_there(start, components):
    learner, examples = started(reasoning_start=start, components=components)
    assert_close(learner.network.reasoning.importance().sum(1), torch.ones(3))
    groups = [group for one in learner.stages(examples) for group in one.optimizer.param_groups]
    assert {group["weight_decay"] for group in groups} == {0}


def test_an_all_indefinite_class_scores_zero():
    reasoning = cbc.Reasoning(2, 3)
    reasoning.restrict_(torch.tensor([[False], [True]]))
    assert reasoning(torch.rand(1, 3))[0, 0] == 0


@pytest.mark.parametrize("detection", DETECTIONS)
def test_blank_windows_and_exact_matches_have_finite_gradients(detection):
    components = (10 * torch.rand(3, 2, 2, 2)).requires_grad_()
    features = torch.cat([torch.zeros(1, 2, 2, 2), components.detach()]).requires_grad_()
    detection(features, components).sum().backward()
    assert features.grad.isfinite().all()
    assert components.grad.isfinite().all()


@pytest.mark.parametrize("detection", DETECTIONS)
def test_rounding_never_takes_a_detection_past_one(detection):
    for components in (100 * torch.rand(40, 3, 128, 4, 4)).unbind():
        assert detection(components, components).max() <= 1


def test_a_parameter_at_its_bound_can_come_back():
    reasoning = cbc.Reasoning(1, 2)
    with torch.no_grad():
        reasoning.a.copy_(torch.tensor([-3.0, 0.5]).view_as(reasoning.a))
    reasoning.project_()
    (-reasoning(torch.tensor([[1.0, 0.5]]))).sum().backward()
    torch.optim.SGD([reasoning.a], lr=0.1).step()
    reasoning.project_()
    assert reasoning.a.flatten()[0] > 0


def test_the_head_stays_in_float32_under_autocast():
    network, images = siamese(), torch.rand(4, 1, 28, 28)
    with torch.autocast("cpu", torch.bfloat16):
        features, components = network.features(images), network.component_features()
        hypotheses = network(images)
    assert features.dtype == torch.bfloat16
    expected = network.reasoning(network.detection(features.float(), components))
    assert_close(hypotheses, expected)


@pytest.mark.parametrize("detection", ["distance", "squared-distance"])
def test_sigma_starts_from_the_data(detection):
    learner, examples = started(detection=detection, extractor="identity")
    assert 0.2 < learner.network.detect(examples.read()).median() < 0.6


def test_a_component_that_is_never_detected_is_reseeded():
    learner, examples = started(extractor="identity", component_space="feature")
    network = learner.network
    with torch.no_grad():
        network.components.values[1] = -1
    others = network.components.values[[0, 2]].clone()
    assert network.detect(examples.read())[:, 1].max() == 0
    learner.stages(examples)[-1].after_epoch(0)
    assert network.detect(examples.read())[:, 1].max() > 0.9
    assert_close(network.components.values[[0, 2]], others)


def test_components_stay_out_of_batch_norms_statistics():
    network = siamese(batch_norm=True).train()
    (norm,) = (layer for layer in network.extractor if isinstance(layer, nn.BatchNorm2d))
    network(torch.rand(4, 1, 28, 28))
    assert norm.num_batches_tracked == 1
    assert norm.training


def test_a_blank_image_can_score_one_by_negative_reasoning_alone():
    reasoning = cbc.Reasoning(1, 3)
    with torch.no_grad():
        reasoning.a.zero_()
    components = cbc.Components(torch.rand(3, 1, 4, 4))
    network = cbc.CBC(nn.Identity(), components, cbc.CosineDetection(), reasoning)
    assert network(torch.zeros(1, 1, 4, 4)).item() == pytest.approx(1)


def test_folding_computes_component_features_once_and_leaves_the_network_alone():
    network, images, batches = siamese(batch_norm=True).train(), torch.rand(5, 1, 28, 28), []
    folded = network.fold()
    assert network.training
    folded.extractor.register_forward_hook(lambda _layer, given, _out: batches.append(*given))
    assert_close(folded(images), network.eval()(images))
    assert list(map(len, batches)) == [5]


def test_warm_up_and_margins_run_in_turn():
    learner, examples = started(epochs=8, warmup=0.25, margins=(0.1, 0.2, 0.3))
    stages = learner.stages(examples)
    tie, label = torch.zeros(1, 3), torch.tensor([0])
    assert [stage.epochs for stage in stages] == [2, 2, 2, 2]
    assert [float(one.loss(tie, label)) for one in stages] == pytest.approx([1 / 3, 0.1, 0.2, 0.3])
