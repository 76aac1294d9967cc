"""The default backbone on real photographs, at a small size and with few images to save time.

Each bar lies well above a guess, and a few images below what the model gets.
"""

import csv

import pytest
from support import unavailable

import partwise
from partwise.backbones.loading import fetch_backbone
from partwise.model import bundle_of
from partwise.training.naming import suggestions
from partwise.training.naming.words import VOCABULARY
from partwise.training.normality import turns
from partwise.training.parts.verification import NO_RECURRING_PARTS


@pytest.fixture(scope="module")
def data(shared):
    try:
        fetch_backbone("facebook/dinov2-small")
    except partwise.InputError as error:
        unavailable(f"needs a downloaded model: {error}")
    with pytest.MonkeyPatch.context() as patch:  # As users have them.
        patch.setenv("PARTWISE_ENGINE", "openvino")
        patch.setenv("PARTWISE_PRECISION", "auto")
        yield shared / "data"


def first_images(split, **counts):
    """The paths and labels of the first images of each class."""
    pairs = [
        (path, name)
        for name, count in counts.items()
        for path in sorted((split / name).iterdir())[:count]
    ]
    return tuple(map(list, zip(*pairs, strict=True)))


def first_leaves(table, count):
    with table.open(newline="") as file:
        rows = list(csv.DictReader(file))[:count]
    paths = [table.parent / row.pop("path") for row in rows]
    return paths, [
        [name for name in ("miner", "rust", "phoma") if row[name] == "1"] for row in rows
    ]


@pytest.fixture(scope="module")
def breeds(data):
    counts = {"Abyssinian": 15, "Bengal": 15, "american_bulldog": 15}
    training, test = (first_images(data / "pets" / split, **counts) for split in ("train", "test"))
    return partwise.train(training, test=test, image_size=168, report=False)


def test_it_tells_three_breeds_apart_by_parts_that_it_finds(breeds):
    assert breeds.metrics.images == 45
    assert breeds.metrics.accuracy >= 0.9
    assert breeds.info.view.shared_parts >= 4


def test_it_suggests_words_for_those_parts(breeds, monkeypatch):
    monkeypatch.setattr(suggestions, "MOST_CROPS", 5)  # Each takes half a second.
    try:
        names = breeds.edit(auto_name=True).info.shared_parts
    except partwise.InputError as error:
        unavailable(f"needs a downloaded model: {error}")
    assert len(set(names) & set(VOCABULARY["cat"])) >= 3
    assert {"muzzle", "ear", "paw", "chest"} & set(names)  # which no bird or part has


def test_it_finds_no_shared_parts_in_tissue(data):
    training = first_images(data / "tissue/train", tumor=10, stroma=10, mucosa=10)
    settings = {"depth": 12, "test_boxes": False}
    model = partwise.train(training, image_size=168, epochs=2, settings=settings, report=False)
    assert not model.info.shared_parts
    assert NO_RECURRING_PARTS in model.info.view_reason
    assert {part.owner for part in bundle_of(model).parts} == set(model.classes)


def test_it_finds_several_stresses_on_a_leaf(data):
    training = first_leaves(data / "coffee/train.csv", 100)
    test = first_leaves(data / "coffee/test.csv", 60)
    options = {"image_size": (98, 196), "settings": {"depth": 6}, "report": False}
    model = partwise.train(training, test=test, multi_label=True, **options)
    assert model.metrics.images == 60
    assert model.metrics.mean_average_precision >= 0.9


def test_it_ranks_faulty_boards_above_the_good_ones_that_it_learnt_from(data, monkeypatch):
    monkeypatch.setattr(turns, "MOST_IMAGES", 70)  # Half of the turned copies.
    training = first_images(data / "pcb/train", good=14)
    test = first_images(data / "pcb/test", good=20, defect=20)
    model = partwise.train(training, test=test, normal="good", image_size=280, report=False)
    assert model.metrics.detection.defects == 20
    assert model.metrics.detection.auroc >= 0.9
