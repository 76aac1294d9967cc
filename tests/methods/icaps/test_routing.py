"""Each loss updates the networks that Eq. 12 to 16 name, and no others."""

import pytest
import torch

from partwise import icaps
from partwise.methods.icaps.nn import objective as module

C_C, E, CRITIC, G, D_CR = module.NETWORKS
PAPER = {
    "margin": {C_C},
    "reconstruction": {C_C, E, G},
    "kl": {E},
    "concept": {C_C},
    "real_class": {CRITIC},
    "swap_class": {C_C, E, G, CRITIC},
    "class_similarity": {C_C, E, G, CRITIC},
    "residual_similarity": {C_C, E, G},
    "contrast": {C_C, G, D_CR},
    "adversarial": {G},
    "critic": {CRITIC},
    "penalty": {CRITIC},
}
DEFAULT = PAPER | {
    "swap_class": {C_C, E, G},
    "class_similarity": {C_C, E, G},
    "separation": {C_C},
    "matching": {E},
    "marks": {G},
}


@pytest.fixture
def moved_by(monkeypatch):
    monkeypatch.setattr(module, "PENALTY_CHANCE", 1.0)

    def moved(loss, *, departures, **options):
        network = icaps.ICaps((1, 16, 16), 3, width=2, encoder_sees_concepts=departures)
        network.critic.realness.weight.data *= 1000  # Steep enough for the penalty to apply.
        objective = icaps.Objective(
            network,
            icaps.LossWeights(marks=1),
            critic_sees_traversals=departures,
            classes_from_real_only=departures,
        )
        found = objective(network, torch.rand(12, 1, 16, 16), torch.arange(12) % 3)
        assert found.keys() == DEFAULT.keys()
        # The other losses stay in the sums, so that none can carry this one's gradient along.
        silenced = {name: one * (loss in (name, "all")) for name, one in found.items()}
        objective.backward(network, silenced, **options)
        return {
            name
            for name, child in network.named_children()
            if any(one.grad is not None and one.grad.any() for one in child.parameters())
        }

    return moved


@pytest.mark.parametrize("loss", PAPER)
def test_the_papers_routing(moved_by, loss):
    assert moved_by(loss, departures=False) == PAPER[loss]


@pytest.mark.parametrize("loss", DEFAULT)
def test_the_default_routing(moved_by, loss):
    assert moved_by(loss, departures=True) == DEFAULT[loss]


@pytest.mark.parametrize("network", module.NETWORKS)
def test_alternating_updates_one_network_at_a_time(moved_by, network):
    assert moved_by("all", departures=False, only=[network]) == {network}
