import logging
import os
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings
from playwright.sync_api import sync_playwright
from support import shapes, unavailable, write_backbone, write_classes
from typer.testing import CliRunner

import partwise
from partwise.cli import app

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")
# The models are tiny, and their last bits shouldn't depend on the number of cores.
torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PARTWISE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PARTWISE_PRECISION", "float32")  # Whatever the processor.
        yield


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Class folders of generated shapes, with a test split."""
    folder = tmp_path_factory.mktemp("photos")
    write_classes(folder / "train", *shapes(24))
    write_classes(folder / "test", *shapes(8, seed=1))
    return folder


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return write_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def scratch_model(tmp_path_factory, photos):
    """A model folder, which tests must copy before they change it."""
    out = tmp_path_factory.mktemp("models") / "scratch"
    partwise.train(photos, out, epochs=6, settings={"width": 0.25})
    return out


@pytest.fixture(scope="session")
def patch_model(tmp_path_factory, photos, backbone):
    out = tmp_path_factory.mktemp("models") / "patches"
    partwise.train(photos, out, backbone=backbone, image_size=84, epochs=5)
    return out


@pytest.fixture(scope="session")
def icaps_model(tmp_path_factory, photos):
    out = tmp_path_factory.mktemp("models") / "icaps"
    partwise.train(photos, out, method="icaps", epochs=10, settings={"width": 4, "batch_size": 12})
    return out


@pytest.fixture(params=["scratch_model", "patch_model", "icaps_model"])
def any_model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data, which isn't distributed with the project."""
    beside_checkout = Path(__file__).resolve().parents[2] / "shared"
    folder = Path(os.environ.get("PARTWISE_SHARED", beside_checkout))
    if not folder.is_dir():
        unavailable(f"needs the reference data in {folder} (or set PARTWISE_SHARED)")
    return folder


@pytest.fixture(scope="module")
def browser():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if (program := next(found, None)) is None:
        unavailable("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def logged(caplog):
    """pytest's caplog, attached to partwise's logger, which doesn't propagate."""
    logger = logging.getLogger("partwise")
    logger.addHandler(caplog.handler)
    yield caplog
    logger.removeHandler(caplog.handler)


@pytest.fixture
def run():
    """Runs the command in this process, and checks its exit status."""

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke
