import pytest
import torch
from support import shapes
from torch.testing import assert_close

import partwise
from partwise.methods.cbc import pictures

SIZE = (28, 28)


def test_reasoning_matrices_are_distributions(golden):
    network, expected = golden("CBC_9")
    matrices = pictures.reasoning_matrices(network)
    assert_close(matrices.sum(1), torch.ones(10, 9))
    assert_close(matrices[:, 0], expected["r_pos"])
    assert_close(matrices[:, 2], expected["r_neg"])


def test_the_right_class_agrees_more_than_a_wrong_one(golden):
    network, expected = golden("alpha_CBC")
    image, label = expected["test_images"][0], int(expected["test_labels"][0])
    right, wrong = (pictures.heatmaps(pictures.match(network, c, image), SIZE) for c in (label, 0))
    assert right.positive_disagreement.mean() < wrong.positive_disagreement.mean()
    assert pictures.detection_heatmaps(network, image, SIZE).shape == (8, *SIZE)


def test_with_no_image_there_is_no_disagreement(golden):
    network, _ = golden("alpha_CBC")
    drawn = pictures.reconstructions(network, pictures.match(network, 3), SIZE)
    assert drawn.positive_agreement.shape == (1, *SIZE)
    assert drawn.positive_agreement.max() > 0.1
    assert drawn.positive_disagreement.max() == drawn.negative_disagreement.max() == 0


def test_cutting_off_what_matters_least_hurts_least(golden):
    network, expected = golden("alpha_CBC")
    kept, reversed_ = [], []
    for image, label in zip(expected["test_images"], expected["test_labels"].tolist(), strict=True):
        worth = pictures.worth(network, image, label, SIZE)
        kept.append(network(pictures.cut_off(image, worth)[None]).argmax() == label)
        reversed_.append(network(pictures.cut_off(image, -worth)[None]).argmax() == label)
    assert sum(kept) > 1.5 * sum(reversed_)


def test_a_component_projects_back_to_the_digit_that_it_shows(golden):
    network, expected = golden("CBC_10")
    found = pictures.back_project(network, expected["test_images"], count=1)
    assert (
        expected["test_labels"][found.images[:, 0]].tolist() == expected["r_pos"].argmax(0).tolist()
    )

    network, _ = golden("alpha_CBC")
    found = pictures.back_project(network, expected["test_images"])
    detections = network.detect(expected["test_images"])
    there = detections[found.images, torch.arange(8)[:, None], found.rows, found.columns]
    assert_close(there[:, 0], detections.amax((0, 2, 3)))


def test_shared_components_and_evolution(golden):
    network, expected = golden("CBC_10")
    evolution, owner = pictures.Evolution(network), int(expected["r_pos"][:, 3].argmax())
    assert pictures.shared_components(network) == {}
    network.reasoning.a[(owner + 1) % 10, 0, 3] = 1
    assert pictures.shared_components(network) == {3: sorted([owner, (owner + 1) % 10])}
    network.components.values.zero_()
    evolution.record()
    assert_close(
        evolution.frames, torch.stack([expected["components"], 0 * expected["components"]])
    )


def test_gap_histograms():
    hypotheses = torch.tensor([[0.9, 0.1], [0.5, 0.4], [0.2, 0.3]])
    right, wrong = pictures.gap_histograms(hypotheses, torch.tensor([0, 0, 0]), bins=2)
    assert (right.tolist(), wrong.tolist()) == ([1, 1], [1, 0])


@pytest.mark.parametrize("private", [False, True])
def test_a_spatial_model_shows_the_papers_figures(tmp_path, private):
    images, labels = shapes(10)
    model = partwise.train(
        (images, labels), tmp_path / "m", recipe="cbc-mnist-alpha", epochs=12, private=private
    )
    report = (tmp_path / "m/report.html").read_text(encoding="utf-8")
    for title in ("reasoning matrices", "What each class expects", "Activations", "The gap of"):
        assert title in report
    for shows_images in ("How the components evolved", "Cutting off", "Training crops"):
        assert (shows_images in report) != private
    page = model.explain(images[0]).to_html()
    assert "Where each component was detected" in page
    assert "forbidden but found" in page
