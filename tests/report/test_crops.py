import numpy as np
import pytest
import torch
from PIL import Image
from support import shapes

import partwise
from partwise.data.spec import DataRequest
from partwise.model import bundle_of
from partwise.report import crops
from partwise.report.exemplars import _varied, find_exemplars


@pytest.mark.parametrize(
    ("box", "size", "expected"),
    [
        ((40, 40, 60, 50), (100, 100), (30, 25, 70, 65)),
        ((0, 90, 20, 100), (100, 100), (0, 60, 40, 100)),
        ((10, 100, 20, 200), (40, 400), (0, 50, 40, 250)),
        ((500, 500, 510, 510), (1000, 1000), (355, 355, 655, 655)),
        ((0, 0, 40, 400), (40, 400), (0, 0, 40, 400)),
    ],
)
def test_a_window_holds_its_box_and_stays_in_the_image(box, size, expected):
    assert crops.window(box, size) == expected


def test_a_crack_along_a_boxs_edge_stays_in_view():
    marked = np.array(crops.fitted(Image.new("L", (144, 144), 128), 144, (0.2, 0.2, 0.8, 0.8)))
    assert (marked != 128).any()
    assert (marked[55:89] == 128).all()
    assert np.array_equal(marked, marked[::-1, ::-1])


@pytest.mark.parametrize("side", crops.CELL_SIDES)
def test_a_strip_of_any_size_is_drawn_like_a_released_one(side):
    greys = [0, 60, 120, 180]
    cells = crops.cells(crops.strip([Image.new("L", (side, side), grey) for grey in greys], side))
    assert [np.mean(cell) for cell in cells] == pytest.approx(greys, abs=2)


def test_crops_have_the_originals_shape_and_detail():
    """Stripes of 2 px are gone at the model's 28 px."""
    images, labels = shapes(6)
    tall = images.repeat(8, axis=1).repeat(2, axis=2) // 2
    tall[:, np.arange(224) % 4 < 2] += 100
    model = partwise.train((tall, labels), backbone="none", image_size=28, epochs=1)
    cell = np.array(crops.cells(next(iter(bundle_of(model).crops.values())))[0].convert("L"))
    columns = np.flatnonzero(cell.mean(axis=0) < 240)
    assert len(cell) / len(columns) == pytest.approx(4, abs=0.1)
    assert np.abs(np.diff(cell[:, columns].mean(axis=1))).mean() > 20


def test_crops_pass_over_copies_and_images_that_another_component_shows():
    values = torch.linspace(1, 0.9, 10)[:, None].repeat(1, 3)
    values[4:, 2] = 0.1  # Only four images show the third.
    clusters = np.array([0, 0, 0, *range(3, 10)])
    best = _varied(values.argsort(dim=0, descending=True, stable=True), values, clusters)
    assert best.T.tolist() == [[0, 3, 4, 5], [6, 7, 8, 9], [0, 3, 1, 2]]


@pytest.mark.parametrize("each", [3, 12])
def test_a_looks_crops_come_from_its_own_class(parts_model, photos, each):
    bundle = bundle_of(partwise.load(parts_model))
    classifier, classes = bundle.engine.classifier, bundle.config.task.classes
    with bundle.encoded(DataRequest(photos)) as data:
        training = data.training.sample_per_class(each)
        found = find_exemplars(classifier, training, len(classes), data.survey.clusters)
    for look, exemplars in zip(classifier.previews(), found, strict=True):
        shown = exemplars.examples.labels[exemplars.best]
        assert {classes[label] for label in shown} == {look.owner}
