import shutil

import pytest

import partwise

FLIPPED = {"bar/0.png": "ring", "cross/30.png": "bar", "ring/60.png": "cross"}


@pytest.fixture(scope="session")
def mislabelled(once, photos):
    """`photos`, with three training images in the wrong folder."""

    def write(folder):
        shutil.copytree(photos, folder)
        for name, label in FLIPPED.items():
            image = folder / "train" / name
            image.rename(folder / "train" / label / f"wrong-{image.parent.name}.png")

    return once("mislabelled", write)


@pytest.fixture(scope="session")
def misled_model(once, mislabelled):
    options = {"epochs": 6, "settings": {"width": 0.25, "folds": 2, "batch_size": 12}}
    return once("misled", lambda out: partwise.train(mislabelled, out, **options))
