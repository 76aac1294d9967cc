import numpy as np
import pytest
from PIL import Image
from support import shapes

import partwise


@pytest.fixture(scope="module")
def model(scratch_model):
    return partwise.load(scratch_model)


@pytest.fixture(scope="session")
def pieces():
    """Eleven shapes of 28 pixels, and a blank tile in the sixth place."""
    images = shapes(4, seed=1)[0][np.random.default_rng(0).permutation(12)]
    images[5] = 255
    return images


@pytest.fixture
def mosaic(pieces, tmp_path):
    """The pieces in three rows of four, as a file."""
    Image.fromarray(np.block([list(row) for row in pieces.reshape(3, 4, 28, 28)])).save(
        path := tmp_path / "mosaic.png"
    )
    return path
