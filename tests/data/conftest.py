"""Pictures and folders that the tests of the input layer generate."""

import pytest


@pytest.fixture
def listed(tmp_path):
    """A data set as (path below tmp_path, class, split) rows."""

    def rows(dataset):
        names = (dataset.images.name(row) for row in range(len(dataset)))
        paths = [name.removeprefix(str(tmp_path))[1:].replace("\\", "/") for name in names]
        classes = [dataset.classes[label] for label in dataset.labels]
        return list(zip(paths, classes, dataset.splits.tolist(), strict=True))

    return rows
