import numpy as np
import pytest
import torch
from golden import open_golden

from partwise.data.sources import open_dataset


@pytest.fixture(scope="session")
def golden(shared):
    """Opens one of the authors' trained models as our layers, with its expected outputs."""

    return lambda name: open_golden(shared / f"golden/{name}.npz")


@pytest.fixture(scope="session")
def mnist_test(shared):
    dataset = open_dataset(shared / "data/mnist")
    rows = dataset.rows("test")
    pixels = np.stack([dataset.images.read(row).pixels for row in rows.tolist()])
    return torch.from_numpy(pixels).view(-1, 1, 28, 28) / 255, torch.tensor(dataset.labels[rows])
