"""iCaps (Jung, Lee, Yi and Yoon, ECCV 2020) as plain PyTorch layers and losses."""

from partwise.icaps.auxiliaries import ChangeDetector, Critic, Encoder, Generator
from partwise.icaps.capsules import (
    CapsuleCell,
    ConvCapsules,
    DynamicRouting,
    Routing3D,
    Shape,
    squash,
)
from partwise.icaps.classifiers import CapsuleClassifier, ConvClassifier
from partwise.icaps.losses import (
    class_similarity_loss,
    concept_loss,
    critic_loss,
    generator_loss,
    kl_loss,
    lipschitz_penalty,
    margin_loss,
    reconstruction_loss,
    residual_similarity_loss,
    separation_loss,
)
from partwise.icaps.network import Codes, ICaps
from partwise.icaps.objective import LossWeights, Objective

__all__ = [
    "CapsuleCell",
    "CapsuleClassifier",
    "ChangeDetector",
    "Codes",
    "ConvCapsules",
    "ConvClassifier",
    "Critic",
    "DynamicRouting",
    "Encoder",
    "Generator",
    "ICaps",
    "LossWeights",
    "Objective",
    "Routing3D",
    "Shape",
    "class_similarity_loss",
    "concept_loss",
    "critic_loss",
    "generator_loss",
    "kl_loss",
    "lipschitz_penalty",
    "margin_loss",
    "reconstruction_loss",
    "residual_similarity_loss",
    "separation_loss",
    "squash",
]
