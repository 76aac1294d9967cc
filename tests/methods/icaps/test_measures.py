import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.stats import spearmanr
from support import assert_mentions
from torch import nn

from partwise.core.examples import Examples
from partwise.icaps import Codes, Generator, ICaps
from partwise.methods.icaps import measures, probes, properties
from partwise.methods.icaps.bias import check_bias
from partwise.methods.icaps.diagnostics import copies
from partwise.methods.icaps.drawing_checks import blurs, collisions, dead_residual
from partwise.methods.icaps.probes import distinctness, fit_columns
from partwise.methods.icaps.statistics import detail_kept


def test_only_the_mlp_probe_finds_a_label_hidden_in_the_spread():
    labels = torch.arange(2000) % 2
    codes = Codes(
        labels[:, None] + torch.randn(2000, 2) / 9, torch.randn(2000, 2) * (1 + 9 * labels[:, None])
    )
    known, unseen = (
        Codes(*(code[rows] for code in codes)) for rows in (slice(1000), slice(1000, None))
    )
    found = probes.probe(known, labels[:1000], unseen, labels[1000:])
    assert found.label_from_concepts > 0.99
    assert found.label_from_residual_linear < 0.7 < 0.9 < found.label_from_residual_mlp
    telling, blind = probes.information(
        torch.stack([codes.concepts[:, 0], torch.rand(2000)], 1), labels
    )
    assert telling == pytest.approx(math.log(2), abs=0.01)
    assert blind < 0.02


def test_copies_and_constants_are_not_live():
    one, two = torch.randn(2, 500)
    assert probes.live_dimensions(torch.stack([one, two, one, two * 0], 1)) == 2


def test_the_warnings():
    apart, collided = torch.eye(3), torch.tensor([[1, 0, 0], [0, 0.9, 0.1], [0, 0.8, 0]])
    assert collisions(apart, "abc") == dead_residual(6, 8) == dead_residual(2, 2) == []
    assert_mentions(collisions(collided, "abc")[0].message, "'b'", "'c'")
    assert_mentions(dead_residual(3, 8)[0].message, 3, 8)


def test_a_blur_with_the_right_colours_is_no_drawing():
    images = 0.2 * torch.rand(50, 3, 16, 16) + 0.8 * torch.rand(50, 3, 1, 1)
    blurred = images.mean((2, 3), keepdim=True).expand_as(images)
    assert F.mse_loss(blurred, images) < 0.1 * images.var(0).mean()
    assert detail_kept(images, images) == 1
    assert blurs(detail_kept(images.lerp(blurred, 0.5), images), are_shown=True) == []
    (notice,) = blurs(detail_kept(blurred, images), are_shown=True)
    assert notice.kind == "failed_generator"


def test_distinctness_and_its_warnings():
    labels, noise = torch.arange(2000) % 2, torch.randn(2000, 3)
    code = 2.0 * labels[:, None] - 1
    found = distinctness(code + noise, labels)
    assert found.mean_correlation == pytest.approx(0.5, abs=0.06)
    assert [*found.within, found.within_overall] == pytest.approx([0.5] * 4, abs=0.06)
    assert copies(found) == []
    (only_the_class,) = copies(distinctness(code + noise / 20, labels))
    (two_alike,) = copies(distinctness(code + noise[:, [0, 1, 0]], labels))
    assert [f"#{part}" in only_the_class for part in range(3)] == [False] * 3
    assert [f"#{part}" in two_alike for part in range(3)] == [True, False, True]


def test_which_concept_follows_a_column():
    labels, (age, noise) = torch.arange(600) % 2, torch.randn(2, 600)
    sites = torch.randint(3, (600,))
    concepts = torch.stack(
        [age.exp(), 9.0 * (sites == 1) + 18 * (sites == 0), labels + noise / 9], 1
    )
    columns = {
        "age": [*map(str, age.tolist())],
        "site": ["abc"[site] for site in sites],
        "twin": [*map(str, labels.tolist())],
    }
    examples = Examples(age, age, nn.Identity(), np.arange(600), labels)
    of_age, of_site, twin = fit_columns(Codes(concepts, torch.randn(600, 2)), examples, columns)
    assert of_age.correlations == pytest.approx([abs(spearmanr(age, c)[0]) for c in concepts.T])
    assert of_age.accuracy_from_concepts is None
    assert (of_site.correlations[1], of_site.accuracy_from_concepts) == pytest.approx(
        (1, 1), abs=0.02
    )
    assert of_site.from_residual < 0.1
    # It goes with the class, and so with a concept, but no concept follows it.
    assert twin.correlations[2] > 0.8 > 0.01 > max(twin.correlations_within_classes)


def test_the_generator_starts_at_the_images_mean_colour():
    generator, colour = Generator((3, 28, 28), 4, 8), torch.tensor([0.03, 0.5, 0.9])
    generator.start_at_(colour[None, :, None, None])
    drawn = generator(torch.zeros(1, 4), torch.zeros(1, 8)).mean((0, 2, 3))
    assert drawn.tolist() == pytest.approx(colour.tolist(), abs=0.02)


def test_overlap_and_watermarks():
    assert measures.overlap(torch.eye(3)[None]) == 0
    assert measures.overlap(torch.tensor([[[1.0, 1.0], [-2.0, -2.0]]])) == pytest.approx(1)
    real, drawn = torch.rand(2, 50, 1, 4, 4) / 2
    drawn[:10, 0, 0, 0] = 1
    assert measures.watermarked(drawn, real) == pytest.approx(0.2)


def test_the_frechet_distance_of_a_scaled_and_shifted_copy():
    points = np.random.default_rng(0).normal(size=(500, 3))
    points -= points.mean(0)
    expected = 3 * 2**2 + (3 - 1) ** 2 * points.var(0).sum()
    assert measures.frechet_distance(points, 3 * points + 2) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["brightness", "contrast", "colour", "position"])
def test_a_property_can_be_given_to_another_image(name):
    images = torch.zeros(2, 3, 16, 16)
    images[0, 0, 3:6, 4:8], images[1, 1:, 8:13, 9:11] = 0.5, 0.9
    measured, impose = getattr(properties, name), getattr(properties, f"with_{name}")
    wanted = measured(images).flip(0)
    torch.testing.assert_close(measured(impose(images, wanted)), wanted, atol=1e-2, rtol=1e-2)


class Painter(ICaps):
    """Keeps an image's colour in c or in r, and classifies by that colour."""

    def __init__(self, colour_in_concepts):
        super().__init__((3, 4, 4), 3, width=1)
        self.slot = int(not colour_in_concepts)

    def forward(self, images):
        return images.mean((2, 3))

    def reduced(self, images):
        return images

    def encode(self, images, _features):
        codes = [self(images), torch.rand(len(images), 3)]
        return Codes(*(codes[::-1] if self.slot else codes))

    def draw(self, *codes):
        return codes[self.slot][:, :, None, None].expand(-1, -1, 4, 4)


@pytest.mark.parametrize("tied", [True, False])
def test_the_bias_check_names_what_travels_with_c(tied):
    labels = torch.arange(300) % 3
    images = (torch.eye(3)[labels] * 0.8 + 0.1)[:, :, None, None].expand(-1, -1, 4, 4)
    columns = {
        "site": ["abc"[label] for label in labels],
        "age": [str(age) for age in torch.randint(90, (300,)).tolist()],
        "note": [f"text {row}" for row in range(300)],
    }
    examples = Examples(images, images, nn.Identity(), np.arange(300), labels)
    found = {bias.property: bias for bias in check_bias(Painter(tied), examples, columns)}
    assert found.keys() == {"colour", "site", "age"}
    assert {name for name in found if found[name].tied} == ({"colour", "site"} if tied else set())
    assert found["colour"].accuracy_shuffled < 0.5 < found["colour"].accuracy
