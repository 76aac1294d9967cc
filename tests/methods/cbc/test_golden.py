"""The layers against the weights that the paper's authors trained."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F

from partwise.methods.cbc.nn.reasoning import agreement

MODELS = ["CBC_10", "CBC_9", "CBC_8", "alpha_CBC", "diameter_CBC"]
assert_close = partial(torch.testing.assert_close, atol=5e-5, rtol=0)


@pytest.mark.parametrize("name", MODELS)
def test_each_step_matches(golden, name):
    network, expected = golden(name)
    images = expected["test_images"]
    detections = network.detect(images)
    pooled = F.max_pool2d(detections, network.pooling)
    assert_close(pooled.squeeze(), expected["expected_detection"])
    assert_close(network(images), expected["expected_class_probabilities"])
    assert_close(network.fold()(images), expected["expected_class_probabilities"])
    if network.pooling > 1:
        assert_close(detections[:4], expected["expected_detection_unpooled"])
        per_stack = agreement(pooled, *network.reasoning.weights()).squeeze()
        assert_close(per_stack, expected["expected_replica_probabilities"])


@pytest.mark.parametrize("name", MODELS)
def test_accuracy_on_the_whole_test_set(golden, mnist_test, name):
    network, expected = golden(name)
    images, labels = mnist_test
    folded = network.fold()
    best = torch.cat([folded(batch) for batch in images.split(100)]).topk(2)
    predicted = best.indices[:, 0]
    assert (predicted != expected["expected_test_predictions"]).sum() <= 2
    accuracy, gap = (predicted == labels).float().mean(), -best.values.diff().mean()
    assert accuracy == pytest.approx(expected["expected_test_accuracy"].item(), abs=2.1e-4)
    assert gap == pytest.approx(expected["expected_mean_gap"].item(), abs=1e-4)


@pytest.mark.parametrize("name", MODELS[3:])
def test_the_authors_adversarial_images_lie_on_a_boundary(golden, name):
    network, expected = golden(name)
    best = network(expected["boundary_images"]).topk(2)
    assert (-best.values.diff()).max() < 3.3e-3
    assert (best.indices == expected["test_labels"][:10, None]).any(1).all()
