"""iCaps (Jung, Lee, Yi and Yoon, ECCV 2020) as plain PyTorch layers and losses."""

from partwise.methods.icaps.nn.auxiliaries import ChangeDetector, Critic, Encoder, Generator
from partwise.methods.icaps.nn.capsules import (
    CapsuleCell,
    ConvCapsules,
    DynamicRouting,
    Routing3D,
    Shape,
    squash,
)
from partwise.methods.icaps.nn.classifiers import CapsuleClassifier, CellClassifier, ConvClassifier
from partwise.methods.icaps.nn.losses import (
    class_similarity_loss,
    concept_loss,
    critic_loss,
    factor_loss,
    generator_loss,
    kl_loss,
    lipschitz_penalty,
    margin_loss,
    reconstruction_loss,
    residual_similarity_loss,
    separation_loss,
)
from partwise.methods.icaps.nn.network import Codes, ConceptNetwork, ICaps
from partwise.methods.icaps.nn.objective import LossWeights, Objective

__all__ = [
    "CapsuleCell",
    "CapsuleClassifier",
    "CellClassifier",
    "ChangeDetector",
    "Codes",
    "ConceptNetwork",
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
    "factor_loss",
    "generator_loss",
    "kl_loss",
    "lipschitz_penalty",
    "margin_loss",
    "reconstruction_loss",
    "residual_similarity_loss",
    "separation_loss",
    "squash",
]
