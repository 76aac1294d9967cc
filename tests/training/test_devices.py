"""Choosing a device, and keeping tensors on the right one, all without a GPU."""

import pytest
import torch
import torch.distributed as dist
from fake_gpu import GPU, FakeGPU
from support import refused, scores, shapes
from torch.torch_version import TorchVersion

import partwise
from partwise.backbones.backbone import Backbone
from partwise.core.processes import ProcessGroup
from partwise.model import bundle_of
from partwise.training import mps
from partwise.training.devices import join_processes

DATA, IMAGES = shapes(6), shapes(2, seed=1)[0]
SMALL = {"width": 0.25}


@pytest.fixture
def gpu():
    with FakeGPU() as fake:
        yield fake


@pytest.fixture
def mac(gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.14.0"))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(2, 2),
        lambda there: torch.cat([there[0] * 2, torch.ones(2)]),
        lambda there: torch.ones(2)[there[0].long()],
        lambda there: torch.nn.Linear(2, 2)(there),
        lambda there: torch.nn.Linear(2, 2).to(GPU)(there.cpu()),
        lambda there: there.numpy(),
        lambda there: there.double(),
    ],
)
def test_the_fake_gpu_is_strict(gpu, mistake):
    there = torch.ones(2, 2, device=GPU)
    with pytest.raises((RuntimeError, TypeError), match="GPU"):
        mistake(there)


@pytest.mark.parametrize(
    "options",
    [
        {"baseline": True, "settings": SMALL},
        {"recipe": "cbc-mnist-identity", "baseline": True},
        {"recipe": "cbc-mnist-alpha"},
        {"recipe": "certified"},
        {"method": "icaps", "epochs": 8, "settings": {"width": 4, "batch_size": 9}},
        {"image_size": 56, "finetune": True, "settings": {"finetune_epochs": 1}},
    ],
    ids=["scratch", "identity", "patches", "certified", "icaps", "backbone"],
)
def test_training_on_a_gpu_gives_the_cpus_model(options, backbone, tmp_path, monkeypatch):
    monkeypatch.setenv("PARTWISE_CACHE", str(tmp_path))
    options = {"epochs": 3, "backbone": backbone if "finetune" in options else None} | options
    with FakeGPU() as gpu:
        there = partwise.train(DATA, device="mps", **options)
        found = scores(there, IMAGES)
    assert "backward" in gpu.used
    here = partwise.train(DATA, device="cpu", **options)
    assert found == pytest.approx(scores(here, IMAGES), abs=1e-3)


def test_a_model_on_a_gpu_answers_as_on_the_cpu(any_model, photos):
    def answers(model):
        margins = [why.margin for why in model.explain_each(IMAGES, pictures=False)]
        return [*scores(model, IMAGES).flat, *margins, model.evaluate(photos).accuracy]

    with FakeGPU() as gpu:
        there = partwise.load(any_model, device="mps")
        gpu.used.clear()
        found = answers(there)
    assert gpu.used
    assert found == pytest.approx(answers(partwise.load(any_model)), abs=1e-3)


def test_a_ban_trains_again_on_the_chosen_device(patch_model, gpu):
    model = partwise.load(patch_model)
    edited = model.edit(ban=[bundle_of(model).config.parts[0].id], device="mps")
    assert "backward" in gpu.used
    assert edited.edits[-1].repair is not None


def test_each_command_that_trains_passes_its_device_on(run, scratch_model, photos, tmp_path):
    for command in (
        ("demo", "--out", tmp_path / "out"),
        ("edit", scratch_model, "--keep", 4, "--out", tmp_path / "out"),
        ("serve", scratch_model),
        ("reproduce", "cbc-mnist-10", "--data", photos),
        ("reproduce", "icaps-mnist", "--data", photos),
    ):
        with refused("bad_setting", "'abacus'"):
            run(*command, "--device", "abacus")
    assert not list(tmp_path.iterdir())


def test_auto_prefers_cuda(mac, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert join_processes("auto").device.type == "cuda"


def test_cuda_computes_float32_in_full(mac, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    join_processes("cuda")
    assert not torch.backends.cudnn.allow_tf32


def test_auto_takes_the_cpu_where_cuda_cannot_compute(monkeypatch, logged):
    ones = torch.ones

    def on_an_old_gpu(*shape, device):
        if device == "cuda":
            raise RuntimeError("no kernel image is available")
        return ones(*shape, device=device)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", on_an_old_gpu)
    assert join_processes("auto").device.type == "cpu"
    assert "no kernel image" in logged.text


def test_a_gpu_computes_features_in_full_batches(backbone, gpu, tmp_path, monkeypatch):
    sizes, at_depths = [], Backbone.at_depths

    def noting(self, images, depths):
        sizes.extend([len(images)] * (images.device.type != "cpu"))
        return at_depths(self, images, depths)

    monkeypatch.setenv("PARTWISE_CACHE", str(tmp_path))
    monkeypatch.setattr(Backbone, "at_depths", noting)
    options = {"image_size": 56, "epochs": 1, "recipe": "patches", "report": False}
    partwise.train(DATA, device="mps", backbone=backbone, **options)
    assert sizes == [16, 16, 16]  # for 18 images, and then for the copies that are saved again


def test_auto_takes_mps_where_it_computes_what_the_cpu_does(mac, gpu):
    assert join_processes("auto").device.type == "mps"
    assert {"batch_norm", "nanmedian", "cdist", "embedding_bag", "grid_sample"} <= gpu.used


@pytest.mark.parametrize("version", ["2.9.1", "2.13.0"])
def test_with_an_old_torch_mps_is_only_taken_when_named(mac, monkeypatch, logged, version):
    monkeypatch.setattr(torch, "__version__", TorchVersion(version))
    assert join_processes("auto").device.type == "cpu"
    assert join_processes("mps").device.type == "mps"
    assert logged.records[-1].levelname == "WARNING"
    assert "2.14" in logged.records[-1].message


def wrong_gradient(maps):
    return maps if maps.device.type == "cpu" else 2 * maps - maps.detach()


def missing(maps):
    if maps.device.type != "cpu":
        raise NotImplementedError
    return maps


@pytest.mark.parametrize("faulty", [wrong_gradient, missing])
def test_auto_passes_over_a_faulty_mps(mac, monkeypatch, logged, faulty):
    monkeypatch.setitem(mps.OPERATIONS, "cdist", faulty)
    assert join_processes("auto").device.type == "cpu"
    assert "cdist" in logged.text
    assert ("NotImplementedError" in logged.text) == (faulty is missing)


def test_more_processes_than_gpus_are_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE"):
        monkeypatch.setenv(name, "2")
    with refused("bad_setting", "2 processes", "--nproc-per-node 1"):
        join_processes("auto", distributed=True)


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (RuntimeError("NCCL error\nLast error:\nDuplicate GPU detected"), partwise.TrainingError),
        (torch.OutOfMemoryError("CUDA out of memory"), torch.OutOfMemoryError),
    ],
)
def test_a_failed_exchange_keeps_its_cause(monkeypatch, error, raised):
    def fail(*_):
        raise error

    monkeypatch.setattr(dist, "all_gather_object", fail)
    with pytest.raises(raised, match=str(error)):
        ProcessGroup(size=2).from_all(1)
