"""From what the user asks of the reject rule to a rule that is fitted on unseen images."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from partwise.api.assessing import Assessor
from partwise.api.fitting import Scored
from partwise.data.names import class_named
from partwise.errors import InputError
from partwise.method import Examples
from partwise.store.config import Policy
from partwise.trust import familiarity

BATCH = 512


def checked_policy(
    classes: Sequence[str],
    reject_rate: float | None,
    max_error: float | None,
    positive: str | None,
    min_recall: float | None,
) -> Policy:
    if reject_rate is not None and max_error is not None:
        raise _refusal("--reject-rate and --max-error each decide the other. Give only one.")
    if (positive is None) != (min_recall is None):
        raise _refusal("--positive and --min-recall go together. Give both.")
    shares = {"--reject-rate": reject_rate, "--max-error": max_error, "--min-recall": min_recall}
    for option, share in shares.items():
        if share is not None and not (0 < share < 1 or (share == 0 and option == "--reject-rate")):
            raise _refusal(f"{option} is a share between 0 and 1, such as 0.05, not {share}.")
    label = None if positive is None else classes.index(class_named(str(positive), classes))
    return Policy(reject_rate, max_error, label, min_recall)


def fit_references(
    assessor: Assessor, training: Examples, unseen: Scored, clusters: np.ndarray
) -> tuple[Tensor, np.ndarray]:
    """The embeddings that a model keeps, and how familiar the unseen images are to them."""
    sample = training.sample_per_class(familiarity.references_per_class(unseen.scores.shape[1]))
    references = familiarity.as_references(assessor.embeddings(sample))
    familiar = [
        familiarity.unseen_familiarity(
            assessor.embeddings(batch), clusters[batch.rows], references, clusters[sample.rows]
        )
        for batch in unseen.examples.chunks(BATCH)
    ]
    return references, torch.cat(familiar).numpy()


def _refusal(message: str) -> InputError:
    return InputError(message, kind="bad_setting")
