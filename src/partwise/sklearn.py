"""partwise as a scikit-learn estimator."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, assert_all_finite, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import check_is_fitted
from torch import nn

from partwise.backbones.preparation import PreparedData, encode, prepare
from partwise.core.console import silenced
from partwise.core.processes import Workspace
from partwise.core.wording import as_keyword, spelled
from partwise.data.dataset import Listing
from partwise.data.label_sets import labels_in, marked
from partwise.data.names import TRAIN, casefold, find_class
from partwise.data.normal import UNUSUAL
from partwise.data.sources.arrays import label_name, list_arrays
from partwise.inference.camera_check import CameraCheck
from partwise.inference.torch_engine import BATCH
from partwise.model import bundle_of
from partwise.trainer import train
from partwise.training.devices import join_processes

__all__ = ["PartwiseClassifier"]


class PartwiseClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """An image classifier that explains itself.

    `X` is a list, an array, a Series or a one-column DataFrame of paths or images, or one array of
    N × H × W (× channels). The backbone's features are cached, so cross-validation and grid search
    read each image only once.

    Args:
        method: "cbc" reasons over parts of the image, and "icaps" over concepts.
        backbone: The pretrained network: a Hugging Face name, a folder or a module. "none" trains
            from scratch.
        image_size: The side, or the height and width, to which images are resized. By default, it
            is chosen from the images.
        recipe: The name of a set of settings. By default, it is chosen from the images.
        settings: Changes to the recipe, with the keys in docs/reference/settings.md.
        epochs: The number of passes over the training images. By default, the recipe's.
        normal: The label of good parts, which may be the only one. `classes_` then also has
            "unusual" or, for numeric labels, -1: a defect that is like none in `y`.
        positive: A label that must not be missed, for `false_alarms` or `miss_cost`.
        false_alarms: The share of good parts that you expect to be flagged.
        miss_cost: Instead, how many false alarms cost as much as one missed defect.
        defect_share: With `miss_cost`, the share of parts in production that are defective.
        finetune: Also train the backbone's last blocks, which takes much longer.
        value_range: The values of black and white, in images of more than 8 bits.
        device: "cpu", "cuda", "cuda:1", "mps" or "auto".
        random_state: A number is the `seed` of `partwise.train`.
        report: Also make the report, which `model_.save` then writes.
        verbose: Print notes and progress. Warnings are always printed.

    Attributes:
        classes_ (np.ndarray): The labels, sorted, in the order of `predict_proba`'s columns. With
            several labels to an image, the numbers of `y`'s columns.
        model_ (partwise.Model): The trained model, with which to explain, audit, save and export.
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
        normal: object = None,
        positive: object = None,
        false_alarms: float | None = None,
        miss_cost: float | None = None,
        defect_share: float | None = None,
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
        self.normal = normal
        self.positive = positive
        self.false_alarms = false_alarms
        self.miss_cost = miss_cost
        self.defect_share = defect_share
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
            y: A label for each: numbers, text or booleans. For several labels to an image, a matrix
                of 0 and 1 with a column for each.
            groups: Each image's group, such as its patient. The folds that calibrate the model keep
                a group's images together.

        Returns:
            The fitted estimator.
        """
        if isinstance(y, list) and any(
            isinstance(row, list) and len(row) != len(y[0]) for row in y
        ):
            raise ValueError("y holds lists of labels. Make it a matrix with MultiLabelBinarizer.")
        multi_label = is_multilabel(y)
        classes, names, labels = _label_sets(y) if multi_label else _classes(y, self.normal)
        listing = _listing(X, labels)
        if groups is not None:
            listing.groups = [label_name(group) for group in column_or_1d(groups)]
            if len(listing.groups) != len(listing):
                raise ValueError(f"X has {len(listing)} images, but groups {len(listing.groups)}.")
        with self._verbosity(), spelled(self._in_training):
            self.model_ = train(
                listing,
                method=self.method,
                backbone=self.backbone,
                image_size=self.image_size,
                recipe=self.recipe,
                settings=self.settings,
                epochs=self.epochs,
                seed=_seed(self.random_state),
                multi_label=multi_label,
                normal=None if self.normal is None else label_name(self.normal),
                positive=None if self.positive is None else label_name(self.positive),
                false_alarms=self.false_alarms,
                miss_cost=self.miss_cost,
                defect_share=self.defect_share,
                finetune=self.finetune,
                value_range=self.value_range,
                device=self.device,
                report=self.report,
            )
        self.classes_ = classes
        # A label that no training image has, as in a fold of a rare one, is never given.
        known = [find_class(name, self.model_.classes) for name in names]
        self._columns = np.array(
            [[name == other for name in known] for other in self.model_.classes]
        )
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Classify images. This never abstains, but `model_.predict` does.

        Args:
            X: The images.

        Returns:
            Each image's label, in the form that `fit` was given.
        """
        scores, decision = self._scores(X), bundle_of(self.model_).decision
        answers = decision.answers(scores) @ self._columns
        return np.asarray(
            answers.astype(int) if decision.multi_label else self.classes_[answers.argmax(1)]
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each class's probability, which is calibrated unless `y` had only good parts.

        Args:
            X: The images.

        Returns:
            A row for each image, and a column for each of `classes_`.
        """
        scores = self._scores(X)
        chances = bundle_of(self.model_).decision.probabilities(scores) @ self._columns
        return np.array(chances, np.float32)  # The precision in which the scores were computed.

    @torch.no_grad()
    def transform(self, X: Any) -> np.ndarray:
        """Describe images by each component's strongest detection, or each concept's value.

        Args:
            X: The images.

        Returns:
            A row for each image, and a column for each component or concept.
        """
        with self._encoded(X) as data:
            locate = bundle_of(self.model_).engine.classifier.locate
            return data.everything.collect(BATCH, lambda batch: locate(batch.read()))[0].numpy()

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Name the columns of `transform`. They differ from fit to fit.

        Args:
            input_features: Ignored.

        Returns:
            The names of the components or concepts.
        """
        check_is_fitted(self)
        return np.array([part.name for part in bundle_of(self.model_).config.parts], object)

    def __sklearn_tags__(self) -> Tags:
        inherited: Callable[[], Tags] = super().__sklearn_tags__
        tags = inherited()
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.classifier_tags.multi_label = self.method == "cbc" and self.normal is None
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _scores(self, X: Any) -> np.ndarray:
        with self._encoded(X) as data:
            bundle, images = bundle_of(self.model_), data.everything
            return bundle.engine.settled(data, images, bundle.decision, "Predicting").scores

    @contextmanager
    def _encoded(self, X: Any) -> Iterator[PreparedData]:
        """Through the feature cache, where one fold's test images are another's training images."""
        check_is_fitted(self)
        dataset = _listing(X, "unlabelled").to_dataset()
        bundle = bundle_of(self.model_)
        encoder, check = bundle.engine.encoder, CameraCheck(bundle.config)
        with (
            self._verbosity(),
            spelled(self._in_prediction),
            Workspace(join_processes(self.device)) as workspace,
        ):
            data = prepare(dataset, encoder, workspace, skip_bad=False, classes=dataset.classes)
            for row, camera in enumerate(data.survey.cameras):
                check.of_image(dataset.images.name(row), camera)
            yield encode(data)

    def _verbosity(self) -> AbstractContextManager[None]:
        return nullcontext() if self.verbose else silenced(logging.WARNING)

    def _in_training(self, name: str, value: object) -> str:
        """Advice may name an option that the estimator lacks, and must then say what takes it."""
        keyword = as_keyword(name, value)
        return keyword if name in vars(self) else f"{keyword} (in `partwise.train`)"

    def _in_prediction(self, name: str, value: object) -> str:
        keyword = as_keyword("on_error", "keep") if name == "skip_bad" else as_keyword(name, value)
        return keyword if name in vars(self) else f"{keyword} (in `model_.predict`)"


def _classes(y: ArrayLike, normal: object) -> tuple[np.ndarray, list[str], np.ndarray]:
    """`classes_`, their names in the model, and each image's label."""
    labels = column_or_1d(y, warn=True)
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    _require_distinct(classes := np.unique(labels))
    names = list(map(label_name, classes))
    if normal is None:
        if len(classes) < 2:
            raise ValueError(
                "y has one class or none, and a classifier needs two. To learn from good parts "
                "alone, give their label as `normal`."
            )
        return classes, names, labels
    unusual = UNUSUAL if classes.dtype.kind in "OUS" else min(-1, int(classes.min()) - 1)
    order = np.argsort(classes := np.append(classes, unusual))
    return classes[order], np.array([*names, UNUSUAL])[order].tolist(), labels


def _label_sets(y: Any) -> tuple[np.ndarray, list[str], np.ndarray]:
    """The same for a matrix of labels. A DataFrame's columns name them."""
    flags = np.asarray(y.toarray() if issparse(y) else y) > 0
    columns = np.arange(flags.shape[1])
    names = list(map(label_name, getattr(y, "columns", columns)))
    if any(labels_in(name) != [name] for name in names):  # Such as "none", which is no label.
        names = list(map(str, columns))
    return columns, names, np.array([marked(names, row) for row in flags])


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
