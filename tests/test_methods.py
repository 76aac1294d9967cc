"""A new method is one class and one line in METHODS. This one is the smallest that works."""

from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
from support import refused, scores
from torch import nn

import partwise
from partwise.core.classifier import Terms
from partwise.core.figures import ComponentPreview
from partwise.core.learner import Stage
from partwise.core.outputs import Kind
from partwise.methods import METHODS


@dataclass(frozen=True)
class BandRecipe:
    name: str = "bands"
    image_size: tuple[int, int] = (28, 28)
    backbone: None = None
    whiten: bool = False
    finetuning: None = None
    epochs: int = 40
    folds: int = 1
    validation_share: float = 0.2

    def describe(self):
        return "a vote by the brightness of seven vertical bands"


class Bands(nn.Linear):
    """Its own learner and classifier."""

    network = module = property(lambda self: self)

    def __init__(self, task):
        super().__init__(7, len(task.classes), bias=False)

    def forward(self, images):
        return self.assess(images)[0]

    def start(self, examples):
        nn.init.zeros_(self.weight)

    def stages(self, examples):
        optimizer = torch.optim.Adam(self.parameters(), 0.3)
        return [Stage(BandRecipe.epochs, 16, optimizer, "cosine", F.cross_entropy)]

    def previews(self):
        return [ComponentPreview(band, f"band {band}") for band in range(7)]

    def assess(self, images):
        bands = F.adaptive_avg_pool2d(images, (1, 7)).flatten(1)
        return F.linear(bands, self.weight), bands

    def explain(self, images, choose, dtype):
        votes, bands = self.assess(images)
        labels, rivals = choose(votes)
        contributions = (self.weight[labels] - self.weight[rivals]).to(dtype) * bands
        kinds = torch.full(bands.shape, Kind.PRESENT)
        return Terms(votes, bands, contributions, bands, kinds, self.locate(images)[1])

    def locate(self, images):
        regions = torch.tensor([[band / 7, 0, (band + 1) / 7, 1] for band in range(7)])
        return self.assess(images)[1], regions.expand(len(images), -1, -1)


class BandMethod:
    title, part = "Bands", "band"

    def choose_recipe(self, profile, options):
        return BandRecipe()

    def parse_recipe(self, stored):
        return BandRecipe(**stored)

    def learner(self, recipe, task):
        return Bands(task)

    def weights(self, learner):
        return learner.state_dict()

    def restore(self, recipe, task, weights):
        bands = Bands(task).requires_grad_(False)
        bands.load_state_dict(weights)
        return bands


def test_a_third_method_trains_predicts_explains_saves_and_loads(
    run, photos, tmp_path, monkeypatch
):
    monkeypatch.setitem(METHODS, "bands", f"{__name__}:BandMethod")
    model = partwise.train(photos, tmp_path / "model", method="bands")
    assert model.metrics.per_class["bar"].sensitivity == 1
    assert model.info.accuracy > 0.6  # Bands can't tell a cross from a ring.

    loaded = partwise.load(tmp_path / "model")
    assert (scores(loaded, photos / "test") == scores(model, photos / "test")).all()
    why = loaded.edit(names={3: "middle"}).explain(photos / "test/bar/0.png")
    assert (why.label, why.evidence[0].name, why.evidence[0].box) == (
        "bar",
        "middle",
        (12, 0, 16, 28),
    )
    assert sum(item.contribution for item in why.evidence) == pytest.approx(why.margin, abs=1e-5)
    assert "middle" in why.to_html()
    assert loaded.audit(photos).metrics.accuracy == model.info.accuracy
    assert "7 bands" in run("info", tmp_path / "model").stdout
    with refused("bad_edit", "bands"):
        loaded.edit(ban=[0])
