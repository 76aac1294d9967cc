"""Classification-By-Components (Saralajew et al., NeurIPS 2019) as plain PyTorch layers."""

from partwise.cbc import pictures
from partwise.cbc.components import Components
from partwise.cbc.detection import (
    CosineDetection,
    Detection,
    DistanceDetection,
    SigmoidCosineDetection,
)
from partwise.cbc.extractors import (
    FOUR_LAYER,
    TRAFFIC_SIGNS,
    TWO_LAYER,
    Conv,
    ConvExtractor,
    Standardize,
)
from partwise.cbc.losses import EluLoss, MarginLoss, SmoothLoss, SquaredErrorLoss
from partwise.cbc.network import CBC, FoldedCBC
from partwise.cbc.reasoning import ClassProbabilities, Reasoning

__all__ = [
    "CBC",
    "FOUR_LAYER",
    "TRAFFIC_SIGNS",
    "TWO_LAYER",
    "ClassProbabilities",
    "Components",
    "Conv",
    "ConvExtractor",
    "CosineDetection",
    "Detection",
    "DistanceDetection",
    "EluLoss",
    "FoldedCBC",
    "MarginLoss",
    "Reasoning",
    "SigmoidCosineDetection",
    "SmoothLoss",
    "SquaredErrorLoss",
    "Standardize",
    "pictures",
]
