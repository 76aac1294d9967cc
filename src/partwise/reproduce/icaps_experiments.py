"""What the paper reports for each experiment, and the variants that each one trains."""

from dataclasses import dataclass, field
from typing import Any

GENERATED = "generated"  # in place of a data set's name
PARITY = "icaps-parity"


@dataclass(frozen=True)
class Experiment:
    name: str
    data: str
    about: str
    paper_accuracy: float | None
    recipe: str
    quoted: dict[str, float] = field(default_factory=dict)
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)


_QUOTED_ROWS = (
    "Table 1, accuracy of ResNet-18",
    "Table 1, accuracy of DeepCaps",
    "Table 2, label from r of Cycle-VAE",
    "Table 2, label from r of ML-VAE",
    "Table 2, label from r of LORD",
    "Table 2, label from r of iCaps",
)


def _tables(name: str, data: str, accuracy: float, *quoted: float) -> Experiment:
    rows = dict(zip(_QUOTED_ROWS, quoted, strict=True))
    return Experiment(name, data, "Tables 1 and 2", accuracy, name, rows)


# Without G nothing trains E, D_G, C_G or D_CR either, which leaves the capsule baseline.
_ABLATIONS: dict[str, dict[str, Any]] = {
    "no E": {"encoder": False},
    "no D_G": {"adversarial_weight": 0, "critic_weight": 0, "penalty_weight": 0},
    "no C_G": {"real_class_weight": 0, "swap_class_weight": 0, "class_similarity_weight": 0},
    "no D_CR": {"contrast_weight": 0},
    "no L_concept": {"concept_weight": 0},
    "CNN for C_C": {"classifier": "cnn"},
    # Only without our own loss do the paper's decide what c holds.
    "no factors": {"factor_weight": 0},
    "no factors or D_CR": {"factor_weight": 0, "contrast_weight": 0},
    "no factors or L_concept": {"factor_weight": 0, "concept_weight": 0},
}
_SIZES: dict[str, dict[str, Any]] = {
    "c of 2": {"concepts": 2},
    "c of 8": {"concepts": 8},
    "r of 4": {"residuals": 4},
    "r of 16": {"residuals": 16},
}

EXPERIMENTS = {
    experiment.name: experiment
    for experiment in (
        _tables("icaps-mnist", "MNIST", 0.992, 0.992, 0.997, 0.176, 0.717, 0.099, 0.099),
        _tables("icaps-svhn", "SVHN", 0.920, 0.945, 0.971, 0.436, 0.445, 0.163, 0.099),
        _tables("icaps-celeba", "CelebA", 0.984, 0.977, 0.974, 0.793, 0.786, 0.517, 0.501),
        Experiment(
            PARITY,
            "MNIST",
            "odd or even: is the digit in c?",
            None,
            "icaps-mnist",
            settings={"concepts": 8},
        ),
        Experiment("icaps-factors", GENERATED, "a concept for each known factor", None, "default"),
        Experiment(
            "icaps-factors-ablation",
            GENERATED,
            "each part left out",
            None,
            "default",
            {},
            _ABLATIONS,
        ),
        Experiment("icaps-any", "any", "the same measures, on your own data", None, "default"),
        Experiment(
            "icaps-ablation", "MNIST", "each part left out", 0.992, "icaps-mnist", {}, _ABLATIONS
        ),
        Experiment(
            "icaps-sizes", "MNIST", "other sizes of c and r", 0.992, "icaps-mnist", {}, _SIZES
        ),
    )
}
