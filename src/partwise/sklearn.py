"""partwise as a scikit-learn estimator."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, assert_all_finite, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted
from torch import nn

from partwise.core.console import silenced
from partwise.core.examples import Examples
from partwise.core.results import Prediction
from partwise.data.dataset import Listing
from partwise.data.names import TRAIN, casefold, class_named
from partwise.data.sources.arrays import label_name, list_arrays
from partwise.inference.torch_engine import BATCH
from partwise.model import bundle_of
from partwise.trainer import train
from partwise.training.devices import join_processes

__all__ = ["PartwiseClassifier"]


class PartwiseClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """An image classifier that explains itself.

    `X` is a list, an array, a Series or a one-column DataFrame of paths or images, or one array of
    N × H × W (× channels). A backbone reads each image once, for all folds and candidates.

    Args:
        method, backbone, image_size, recipe, settings, epochs, finetune, value_range, device:
            As in `partwise.train`.
        random_state: A number is the `seed` of `partwise.train`.
        report: Also draw the report, which `model_.save` then writes.
        verbose: Print notes and progress. Warnings are always printed.

    Attributes:
        classes_: The labels, sorted, in the order of `predict_proba`'s columns.
        model_: The `partwise.Model`, with which to explain, audit, save and export.
    """

    def __init__(
        self,
        *,
        method: str = "cbc",
        backbone: str | os.PathLike[str] | nn.Module | None = None,
        image_size: int | tuple[int, int] | None = None,
        recipe: str | None = None,
        settings: Mapping[str, Any] | None = None,
        epochs: int | None = None,
        finetune: bool = False,
        value_range: tuple[float, float] | None = None,
        device: str = "auto",
        random_state: int | np.random.RandomState | None = 0,
        report: bool = False,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.backbone = backbone
        self.image_size = image_size
        self.recipe = recipe
        self.settings = settings
        self.epochs = epochs
        self.finetune = finetune
        self.value_range = value_range
        self.device = device
        self.random_state = random_state
        self.report = report
        self.verbose = verbose

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train a new model.

        Args:
            X: The images.
            y: A label for each: numbers, text or booleans.
            groups: Such as each image's patient. Calibration keeps a group's images together.
        """
        labels = column_or_1d(y, warn=True)
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        if len(classes := np.unique(labels)) < 2:
            raise ValueError(
                "y has one class or none, and a classifier needs two. To learn from good parts "
                "alone, use partwise.train with normal=CLASS."
            )
        _require_distinct(classes)
        listing = _listing(X, labels)
        if groups is not None:
            listing.groups = [label_name(group) for group in column_or_1d(groups)]
            if len(listing.groups) != len(listing):
                raise ValueError(f"X has {len(listing)} images, but groups {len(listing.groups)}.")
        with self._verbosity():
            self.model_ = train(
                listing,
                method=self.method,
                backbone=self.backbone,
                image_size=self.image_size,
                recipe=self.recipe,
                settings=self.settings,
                epochs=self.epochs,
                seed=_seed(self.random_state),
                finetune=self.finetune,
                value_range=self.value_range,
                device=self.device,
                report=self.report,
            )
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each image's label, of the type that `fit` was given, even if the model would abstain."""
        predictions = self._predictions(X)
        position = {name: index for index, name in enumerate(self._class_names())}
        return self.classes_[[position[one.label] for one in predictions]]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities: images × `classes_`."""
        rows = [cast(dict[str, float], one.probabilities) for one in self._predictions(X)]
        names = self._class_names()
        chances = [[row[name] for name in names] for row in rows]
        return np.array(chances, np.float32)  # The precision in which they were computed.

    @torch.no_grad()
    def transform(self, X: Any) -> np.ndarray:
        """Each component's strongest detection, or each concept's value: images × parts."""
        with self._encoded(X) as examples:
            locate = bundle_of(self.model_).engine.classifier.locate
            return examples.collect(BATCH, lambda batch: locate(batch.read()))[0].numpy()

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """The parts' names, in the order of `transform`'s columns."""
        check_is_fitted(self)
        return np.array([part.name for part in bundle_of(self.model_).config.parts], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _predictions(self, X: Any) -> list[Prediction]:
        with self._encoded(X) as examples:
            bundle = bundle_of(self.model_)
            outputs = bundle.engine.of_examples(examples, "Predicting")
        rows = range(len(examples))
        return [bundle.config.prediction(None, outputs[row : row + 1]) for row in rows]

    @contextmanager
    def _encoded(self, X: Any) -> Iterator[Examples]:
        """Through the feature cache, where one fold's test images are another's training images."""
        check_is_fitted(self)
        bundle, processes = bundle_of(self.model_), join_processes(self.device)
        listing = _listing(X, self.model_.classes[0])  # A stand-in, which nothing reads.
        with self._verbosity(), bundle.encoded(listing, processes=processes) as data:
            yield data.everything

    def _class_names(self) -> list[str]:
        return [class_named(label_name(label), self.model_.classes) for label in self.classes_]

    def _verbosity(self) -> AbstractContextManager[None]:
        return nullcontext() if self.verbose else silenced(logging.WARNING)


def _listing(X: Any, labels: np.ndarray | str) -> Listing:
    if issparse(X) or isinstance(X, str | os.PathLike) or not hasattr(X, "__len__"):
        raise TypeError(f"X is a list or a dense array of images or paths, not {type(X).__name__}.")
    if isinstance(X, np.ndarray) and X.ndim == 2:
        if X.dtype.kind not in "OUS" or X.shape[1] != 1:
            raise ValueError(
                f"X has the shape {X.shape}, but images have rows and columns. Reshape your data "
                "to N x height x width, or give one column of paths."
            )
        X = X[:, 0]
    return list_arrays(X, [labels] * len(X) if isinstance(labels, str) else labels, "X", TRAIN)


def _require_distinct(classes: np.ndarray) -> None:
    """partwise would merge labels that scikit-learn counts apart."""
    seen: dict[str, object] = {}
    for label in classes.tolist():
        if (other := seen.setdefault(casefold(label_name(label)), label)) != label:
            raise ValueError(
                f"The labels {other!r} and {label!r} differ only in case, spaces or the encoding "
                "of accents. Spell them alike, or rename one."
            )


def _seed(random_state: int | np.random.RandomState | None) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))
