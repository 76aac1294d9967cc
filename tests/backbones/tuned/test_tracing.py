import numpy as np
import pytest
import torch
from support import assert_mentions, refused, write_backbone
from torch import nn

from partwise.backbones import frozen
from partwise.backbones.loading import fetch_backbone
from partwise.backbones.tuned import runtime, tracing
from partwise.backbones.tuned.tracing import trace

pytestmark = pytest.mark.usefixtures("tuned")


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, unused=None):
        return {"y": self.function(x), "same": x}


def test_inputs_and_outputs_keep_their_names():
    x = torch.rand(2, 3)
    network = trace(Calling(lambda x: x.mT * 2), {"x": x, "unused": torch.ones(1)})
    assert not network.graph.is_dynamic()
    found = network({"x": x.numpy() + 1, "unused": np.ones(1, np.float32)})
    np.testing.assert_allclose(found["y"], 2 * (x.numpy() + 1).T)
    np.testing.assert_allclose(found["same"], x.numpy() + 1)


def test_the_first_of_equal_scores_wins_as_in_torch():
    ties = torch.tensor([[0.0, 1, 0, 1, 1, 0] * 9])
    assert trace(Calling(lambda x: x.argmax(1)), {"x": ties})({"x": ties.numpy()})["y"] == 1


def test_a_network_that_cannot_be_traced_is_left_to_torch(logged):
    assert trace(Calling(lambda x: x if x.sum() > 0 else -x), {"x": torch.rand(3)}) is None
    assert_mentions(logged.text, "WARNING", "PARTWISE_ENGINE")


def test_a_graph_that_computes_something_else_is_never_used(monkeypatch):
    example = {"x": torch.rand(3)}
    wrong = tracing._converted(Calling(lambda x: x * 1.01), example)
    monkeypatch.setattr(tracing, "_converted", lambda *_: wrong)
    assert trace(Calling(lambda x: x * 1), example) is None


def test_the_frozen_backbone_follows_fine_tuning_and_each_image_stands_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "streams", lambda: 2)
    backbone = fetch_backbone(str(write_backbone(tmp_path / "backbone", blocks=2)))
    images = torch.rand(3, 3, 28, 42)
    found = backbone.frozen(images, [1, 2])
    assert backbone.frozen.network((3, 28, 42), [1, 2]) is not None
    torch.testing.assert_close(found, backbone.at_depths(images, [1, 2]), atol=1e-4, rtol=0)
    assert torch.equal(backbone.frozen(images[1:2], [1, 2])[0][0], found[0][0][1:2])
    with monkeypatch.context() as patch:
        patch.delattr(frozen, "trace")  # The last block alone is cut from the same trace.
        assert torch.equal(backbone.frozen(images)[0][0], found[1][0])

    for weight in backbone.unfreeze_(1):
        weight.data.normal_()
    backbone.freeze_()
    tuned = backbone.frozen(images, [1, 2])
    torch.testing.assert_close(tuned, backbone.at_depths(images, [1, 2]), atol=1e-4, rtol=0)
    assert not torch.allclose(tuned[1][0], found[1][0], atol=0.1)


def test_threads_keep_to_the_limit_and_to_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    cores = runtime.threads()
    for limit, expected in {"1": 1, "9999": cores, "0": cores, "4,2": cores}.items():
        monkeypatch.setenv("OMP_NUM_THREADS", limit)
        assert runtime.threads() == expected


def test_an_unknown_engine_is_refused(monkeypatch):
    monkeypatch.setenv("PARTWISE_ENGINE", "steam")
    with refused("bad_setting", "PARTWISE_ENGINE", "'steam'"):
        runtime.is_enabled()
