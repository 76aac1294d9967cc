"""Classification-By-Components (Saralajew et al., NeurIPS 2019) as plain PyTorch layers."""

from partwise.methods.cbc import pictures
from partwise.methods.cbc.nn.components import Components
from partwise.methods.cbc.nn.detection import (
    CosineDetection,
    DistanceDetection,
    SigmoidCosineDetection,
)
from partwise.methods.cbc.nn.extractors import (
    FOUR_LAYER,
    TRAFFIC_SIGNS,
    TWO_LAYER,
    Conv,
    ConvExtractor,
    Standardize,
)
from partwise.methods.cbc.nn.losses import EluLoss, MarginLoss, SmoothLoss, SquaredErrorLoss
from partwise.methods.cbc.nn.network import CBC, FoldedCBC
from partwise.methods.cbc.nn.reasoning import ClassProbabilities, Reasoning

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
