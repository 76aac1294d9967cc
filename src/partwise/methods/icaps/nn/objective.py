"""One training step: the eleven losses, and which networks each may update (Eq. 12 to 16)."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from partwise.methods.icaps.nn import losses
from partwise.methods.icaps.nn.capsules import length
from partwise.methods.icaps.nn.classifiers import selected
from partwise.methods.icaps.nn.matching import ResidualMatching
from partwise.methods.icaps.nn.network import ConceptNetwork, ICaps

# In the order of the paper's updates. D_G and C_G are one network, the critic.
NETWORKS = ("classifier", "encoder", "critic", "generator", "change_detector")

FADED_IN = (
    "adversarial",
    "swap_class",
    "class_similarity",
    "residual_similarity",
    "contrast",
    "marks",
)
PENALTY_CHANCE = 0.25  # L_LGP needs a second derivative, and every fourth step is enough.
TRAVERSED_SHARE = 0.25
SMALLEST_CHANGE = 0.25
MARK_POSITIONS = 8


@dataclass(frozen=True)
class LossWeights:
    """The λ of each loss. A loss of weight 0 is not computed."""

    margin: float = 500.0  # L_M
    reconstruction: float = 1.0  # L_recon
    kl: float = 0.15  # L_KL
    concept: float = 20.0  # L_concept
    real_class: float = 1.0  # L_C_G, on real images
    swap_class: float = 4.0  # L_C_G, on reconstructions and swaps
    class_similarity: float = 0.1  # L_CS
    residual_similarity: float = 0.2  # L_RS
    contrast: float = 0.2  # L_CR
    adversarial: float = 0.3  # L_G
    critic: float = 1.0  # L_D_G
    penalty: float = 10.0  # L_LGP
    separation: float = 200.0  # not in the paper
    matching: float = 8.0  # not in the paper
    marks: float = 0.0  # not in the paper
    factor: float = 300.0  # not in the paper, and only where targets are given


class Objective(nn.Module):
    """The losses of an `ICaps` on a batch, and their gradients.

    For the paper's objective, give `separation` and `matching` weight 0, and turn both flags off.

    Args:
        network: Read only for its sizes.
        weights: The λ of each loss.
        class_distance: How far apart the loss `separation` pushes the classes' mean c.
        critic_sees_traversals: Also show D_G the images that are drawn for D_CR.
        classes_from_real_only: Train C_G on real images alone.
    """

    class_weights: Tensor

    def __init__(
        self,
        network: ConceptNetwork,
        weights: LossWeights | None = None,
        *,
        class_distance: float = 1.1,
        critic_sees_traversals: bool = True,
        classes_from_real_only: bool = True,
    ) -> None:
        super().__init__()
        self.weights = weights or LossWeights()
        self.class_distance = class_distance
        self.critic_sees_traversals = critic_sees_traversals
        self.classes_from_real_only = classes_from_real_only
        self.matching = ResidualMatching(network.classes, network.residuals, network.concepts)
        self.register_buffer("class_weights", torch.ones(network.classes))

    def classifier_losses(
        self, capsules: Tensor, labels: Tensor, targets: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The unweighted losses that need C_C alone. `targets` are directions for c (N × L)."""
        concepts = selected(capsules, labels)
        terms = {
            "margin": losses.margin_loss(length(capsules), labels, self.class_weights),
            "concept": losses.concept_loss(concepts, labels),
        }
        if self.weights.separation:
            terms["separation"] = losses.separation_loss(concepts, labels, self.class_distance)
        if targets is not None:
            terms["factor"] = losses.factor_loss(concepts, targets)
        return terms

    def forward(
        self,
        network: ICaps,
        images: Tensor,
        labels: Tensor,
        *,
        features: Tensor | None = None,
        targets: Tensor | None = None,
        stem: nn.Module | None = None,
    ) -> dict[str, Tensor]:
        """The unweighted losses, under the names of their weights.

        `features` are what C_C reads, if that isn't the images. The loss `marks` compares the
        responses of `stem`, which by default is C_C's.
        """
        capsules = network.classifier(images if features is None else features)
        concepts, is_steered = selected(capsules, labels), targets is not None
        drawing = self.drawing_losses(
            network, images, labels, concepts, is_steered=is_steered, stem=stem
        )
        return self.classifier_losses(capsules, labels, targets) | drawing

    def drawing_losses(
        self,
        network: ICaps,
        images: Tensor,
        labels: Tensor,
        concepts: Tensor,
        *,
        is_steered: bool = False,
        stem: nn.Module | None = None,
    ) -> dict[str, Tensor]:
        """The unweighted losses that need G. If c `is_steered`, r must not repeat what it holds."""
        weights, others, terms = self.weights, partners(labels), {}
        mean, log_variance = network.posterior(images, concepts)
        residuals = mean
        if network.encoder is not None:
            residuals = mean + (log_variance / 2).exp() * torch.randn(mean.shape).to(mean)

        fakes = network.generator(concepts.repeat(2, 1), torch.cat([residuals, residuals[others]]))
        rebuilt, swapped = fakes.chunk(2)
        terms["reconstruction"] = losses.reconstruction_loss(rebuilt, images)
        if network.encoder is not None:
            terms["kl"] = losses.kl_loss(mean, log_variance)
            if weights.matching:
                terms["matching"] = self.matching(mean, labels, concepts if is_steered else None)
            if weights.residual_similarity:
                again, _ = network.posterior(swapped, concepts)
                terms["residual_similarity"] = losses.residual_similarity_loss(mean[others], again)
        if weights.contrast:
            # Eq. 13 leaves E out of L_CR.
            changed, pairs = _traverse(network, concepts, residuals.detach())
            terms["contrast"] = F.cross_entropy(network.change_detector(*pairs.chunk(2)), changed)
            if self.critic_sees_traversals:
                fakes = torch.cat([fakes, pairs])
        if weights.marks:
            stem = stem or network.classifier.get_submodule("stem")
            terms["marks"] = _missed_marks(stem, rebuilt, images)
        return terms | self._critic_losses(network, images, labels, fakes)

    def total(self, terms: Mapping[str, Tensor], fade: float = 1.0) -> Tensor:
        """The weighted sum of some losses. `fade` scales those that need a trained critic or G."""
        weights = vars(self.weights)
        factors = {name: weights[name] * (fade if name in FADED_IN else 1) for name in terms}
        return torch.stack([factors[name] * loss for name, loss in terms.items()]).sum()

    def backward(
        self,
        network: ICaps,
        terms: Mapping[str, Tensor],
        *,
        fade: float = 1.0,
        only: Collection[str] = NETWORKS,
    ) -> None:
        """Add each loss's gradient to the networks that Eq. 12 to 16 name, of those in `only`.

        Three backward passes suffice, as most losses don't reach the networks they must not train.
        """
        for_critic = {"critic", "penalty", "real_class"}
        for_generator = {"adversarial", "marks"}
        spared = {"critic"} if self.classes_from_real_only else set()
        passes = (
            (for_critic, {"critic"}),
            (for_generator, {"generator"}),
            (terms.keys() - for_critic - for_generator, set(NETWORKS) - spared),
        )
        for names, owners in passes:
            chosen = {name: loss for name, loss in terms.items() if name in names}
            parameters = [
                parameter
                for name, child in network.named_children()
                if name in owners and name in only
                for parameter in child.parameters()
            ]
            if chosen and parameters:
                self.total(chosen, fade).backward(inputs=parameters, retain_graph=True)

    def _critic_losses(
        self, network: ICaps, images: Tensor, labels: Tensor, fakes: Tensor
    ) -> dict[str, Tensor]:
        """The losses that pass through D_G and C_G. `fakes` start with the rebuilt and swapped."""
        weights, count = self.weights, len(images)
        real_realness, real_logits = network.critic(images)
        fake_realness, fake_logits = network.critic(fakes)
        logits = fake_logits[: 2 * count]
        terms = {
            "real_class": F.cross_entropy(real_logits, labels, self.class_weights),
            "swap_class": F.cross_entropy(logits, labels.repeat(2), self.class_weights),
            "class_similarity": losses.class_similarity_loss(*logits.chunk(2)),
            "adversarial": losses.generator_loss(fake_realness),
            "critic": losses.critic_loss(fake_realness, real_realness),
        }
        if weights.penalty and torch.rand(()) < PENALTY_CHANCE:
            sampled = fakes[torch.randperm(len(fakes))[:count]]
            terms["penalty"] = losses.lipschitz_penalty(
                lambda x: network.critic(x)[0], images, sampled
            )
        return {name: loss for name, loss in terms.items() if getattr(weights, name)}


def partners(labels: Tensor) -> Tensor:
    """For each image, the position of a random one of another class, if the batch has any."""
    chance = torch.rand(len(labels), len(labels)).to(labels.device)
    return (chance + (labels[:, None] != labels)).argmax(1)


def _missed_marks(stem: nn.Module, rebuilt: Tensor, images: Tensor) -> Tensor:
    """The squared error between a stem's strongest responses to the two images, at any position.

    L_recon averages away a small mark that may lie anywhere, and C_G doesn't notice its absence.
    """
    training = stem.training
    stem.eval()  # Drawings must stay out of batch norm's statistics.
    with torch.no_grad():
        wanted = _strongest(stem(images))
    drawn = _strongest(stem(rebuilt))
    stem.train(training)
    return F.mse_loss(drawn, wanted)


def _strongest(maps: Tensor) -> Tensor:
    """Each map's top few values. With only one, a speck could stand in for a mark."""
    responses = maps.flatten(2)
    return responses.topk(min(MARK_POSITIONS, responses.shape[2])).values


def _traverse(network: ICaps, concepts: Tensor, residuals: Tensor) -> tuple[Tensor, Tensor]:
    """Pairs of images that differ in one element of c: that element, and both halves in a row."""
    count = max(1, round(len(concepts) * TRAVERSED_SHARE))
    changed = torch.randint(concepts.shape[1], (count,)).to(concepts.device)
    # Two uniform draws from [−1, 1] that lie at least SMALLEST_CHANGE apart.
    draws = torch.rand(2, count).to(concepts) * (2 - SMALLEST_CHANGE) - 1
    values = draws + SMALLEST_CHANGE * (draws > draws.flip(0))
    is_changed = F.one_hot(changed, concepts.shape[1]).bool()
    varied = torch.where(is_changed, values[..., None], concepts[:count])
    return changed, network.generator(varied.flatten(0, 1), residuals[:count].repeat(2, 1))
