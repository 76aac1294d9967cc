"""Slow imports wait for their fixtures: xdist reads this file before it starts any worker."""

import gc
import itertools
import logging
import os
import shutil
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
from children import Child
from filelock import FileLock
from hypothesis import HealthCheck, settings
from PIL import Image
from support import shapes, unavailable, write_backbone, write_classes
from threadpoolctl import threadpool_limits
from typer.testing import CliRunner

import partwise
from partwise.apps.cli import app
from partwise.core.console import printable
from partwise.core.telemetry import without_telemetry

with without_telemetry():  # Tests and the manual's examples import the runtimes themselves.
    import openvino  # noqa: F401

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# The libraries are millions of objects, which each full collection would visit.
gc.set_threshold(100_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    import torch

    # The models are tiny, and their last bits shouldn't depend on the number of cores.
    torch.set_num_threads(1)
    # Or pytest gives this logger a handler, and torch then records a stack for each traced node.
    logging.getLogger("torch.__trace").propagate = True
    with threadpool_limits(1), pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")  # For children, and libraries that load later.
        patch.setenv("PARTWISE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PARTWISE_PRECISION", "float32")  # Whatever the processor.
        # Tracing costs a second for each model, so only tests that ask for `tuned` do it.
        patch.setenv("PARTWISE_ENGINE", os.environ.get("PARTWISE_ENGINE", "torch"))
        yield


@pytest.fixture(scope="module", autouse=True)
def _own_cache(tmp_path_factory):
    """Each `train` lists its cache, which would otherwise grow with every test before it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PARTWISE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _seeded():
    import torch

    torch.manual_seed(0)


@pytest.fixture
def tuned(monkeypatch, tmp_path):
    """The default engine, with a cache of its own."""
    monkeypatch.setenv("PARTWISE_ENGINE", "openvino")
    monkeypatch.setenv("PARTWISE_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """`once(name, write)` is a folder that `write(folder)` makes once, for all of xdist's workers.

    Tests must copy it before they change it.
    """
    own = tmp_path_factory.getbasetemp()
    root = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "once"

    def folder(name, write):
        (home := root / name).mkdir(parents=True, exist_ok=True)
        with FileLock(root / f"{name}.lock"):
            if not (done := root / f"{name}.done").exists():
                write(home / name)
                done.touch()
        return home / name

    return folder


@pytest.fixture(scope="session")
def photos(once):
    """Class folders of generated shapes, with a test split."""

    def write(folder):
        write_classes(folder / "train", *shapes(24))
        write_classes(folder / "test", *shapes(8, seed=1))

    return once("photos", write)


@pytest.fixture(scope="session")
def backbone(once):
    return once("backbone", write_backbone)


@pytest.fixture(scope="session")
def scratch_model(once, photos):
    """A model folder, which tests must copy before they change it."""
    return once("scratch", partial(partwise.train, photos, epochs=6, settings={"width": 0.25}))


@pytest.fixture(scope="session")
def patch_model(once, photos, backbone):
    options = {"backbone": backbone, "image_size": 84, "epochs": 5}
    return once("patches", partial(partwise.train, photos, **options))


@pytest.fixture(scope="session")
def parts_model(once, photos, backbone):
    options = {"backbone": backbone, "image_size": 112, "settings": {"shared_parts": 4}}
    return once("parts", partial(partwise.train, photos, **options))


@pytest.fixture(scope="session")
def icaps_model(once, photos):
    settings = {"width": 4, "batch_size": 12, "draw": True}
    options = {"method": "icaps", "epochs": 10, "settings": settings}
    return once("icaps", partial(partwise.train, photos, **options))


@pytest.fixture(scope="session")
def concept_model(once, photos, backbone):
    options = {"method": "icaps", "backbone": backbone, "image_size": (84, 70)}
    return once("concepts", partial(partwise.train, photos, **options))


@pytest.fixture(scope="session")
def good_parts(once):
    from support import write_plates

    return once("good-parts", partial(write_plates, good=48))


@pytest.fixture(scope="session")
def inspection_model(once, good_parts, backbone):
    """It has seen good plates only."""
    return once("inspection", partial(partwise.train, good_parts, backbone=backbone, image_size=56))


@pytest.fixture(scope="session")
def defect_model(once, backbone):
    """It has seen good plates and cracks, but no rust."""
    from support import write_plates

    data = once("cracked-parts", partial(write_plates, good=48, crack=12))
    options = {"backbone": backbone, "image_size": 56, "epochs": 6, "normal": "good"}
    options["settings"] = {"components_per_class": 1}  # More would each learn one place.
    return once("defects", partial(partwise.train, data, **options))


@pytest.fixture(scope="session")
def marked_plates(once):
    from support import write_faulty_plates

    return once("marked-plates", write_faulty_plates)


@pytest.fixture(scope="session")
def labels_model(once, marked_plates, backbone):
    """A plate may have a crack, rust, both or neither."""
    options = {"backbone": backbone, "image_size": 112, "multi_label": True}
    settings = {"epochs": 4, "whiten": False}  # A random backbone's noise would drown the faults.
    return once("labels", partial(partwise.train, marked_plates, settings=settings, **options))


@pytest.fixture(params=["scratch_model", "patch_model", "icaps_model"])
def any_model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def _operator_table():
    """torch's exporter parses the source of every operator again for each export."""
    from torch.onnx._internal.exporter._registration import ONNXRegistry

    table = staticmethod(cache(ONNXRegistry.from_torchlib))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ONNXRegistry, "from_torchlib", table)
        yield


@pytest.fixture
def convert_once(once, monkeypatch, _operator_table):
    """`export` then traces each network only once for all tests. It still checks each file."""
    import onnx

    from partwise.store.onnx.conversion import _traced

    def traced(graph):
        name = "-".join(map(str, (graph.config.model_id, *(graph.input_size or ())))) + ".onnx"
        return onnx.load(once(name, lambda path: onnx.save(_traced(graph), path)))

    monkeypatch.setattr("partwise.store.onnx.conversion._traced", traced)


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
    from playwright.sync_api import sync_playwright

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
def details(logged):
    """`logged`, with what --verbose adds."""
    logged.set_level(logging.DEBUG, "partwise")
    return logged


@pytest.fixture
def run():
    """Runs the command in this process, and checks its exit status.

    Unless `status` expects a failure, the error that the command reported is raised again, so
    `with refused(kind, *facts): run(...)` checks a command as it does a call.
    """

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        error = result.exception  # The exit's context leads back to what caused it.
        while error and not isinstance(error, partwise.PartwiseError):
            error = error.__context__
        if error and not status:
            assert result.exit_code == (2 if isinstance(error, partwise.InputError) else 1)
            assert printable(error.lines[0]) in result.stderr
            raise error
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def python():
    """Starts a `Child`, as in `python("-m", "partwise", ...)`, and ends it with the test."""
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(closing(Child(*arguments)))


@pytest.fixture
def scene():
    """Makes smooth RGB pictures, a different one for each seed."""

    def make(seed=0, size=(48, 32)):
        blobs = np.random.default_rng(seed).integers(0, 256, (5, 5, 3), np.uint8)
        return np.array(Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC))

    return make


@pytest.fixture
def write(tmp_path, scene):
    """Writes files below tmp_path, each with a new picture unless one is given."""
    seeds = itertools.count(1000)

    def write_files(*names, pixels=None):
        for name in names:
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            image = Image.fromarray(scene(next(seeds)) if pixels is None else pixels)
            image.save(path, Image.registered_extensions().get(path.suffix.lower(), "PNG"))
        return path

    return write_files
