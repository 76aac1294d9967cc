import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from support import FAULTS, faulty_plates, plates, refused, shapes

import partwise
from partwise.backbones.backbone import Backbone
from partwise.sklearn import PartwiseClassifier

IMAGES, NAMES = shapes(8)
# partwise sorts these as 2, 10, 33, text would sort as 10, 2, 33, and the images come as 33, 2, 10.
NUMBERS = np.repeat([33, 2, 10], 8)


@pytest.fixture(scope="module")
def quick(backbone):
    return PartwiseClassifier(backbone=backbone, image_size=56, epochs=1, settings={"folds": 1})


@pytest.fixture(scope="module")
def fitted(quick):
    names = np.char.add("kind ", NUMBERS.astype(str))
    return clone(quick).fit(IMAGES, names)


@pytest.fixture(scope="module")
def paths(photos):
    found = [
        path for name in ("bar", "ring") for path in sorted((photos / "test" / name).iterdir())
    ]
    return pd.Series(map(str, found), index=range(100, 116))


def test_it_answers_as_its_model_does_in_the_order_of_its_classes(fitted):
    assert list(fitted.classes_) == ["kind 10", "kind 2", "kind 33"] != list(fitted.model_.classes)
    explanations = list(fitted.model_.explain_each(IMAGES, pictures=False))
    assert list(fitted.predict(IMAGES)) == [one.label for one in explanations]
    chances = [[one.probabilities[name] for name in fitted.classes_] for one in explanations]
    np.testing.assert_allclose(fitted.predict_proba(IMAGES), chances, atol=0.01)
    detections = pickle.loads(pickle.dumps(fitted)).set_output(transform="pandas").transform(IMAGES)
    assert detections.shape == (24, fitted.model_.info.components)
    for row, explanation in enumerate(explanations):
        for item in explanation.evidence:
            assert detections.loc[row, item.name] == pytest.approx(item.value, abs=0.01)


@pytest.mark.parametrize(
    "labels", [NUMBERS, NUMBERS > 5, NUMBERS.astype(float), pd.Series(NAMES, dtype="category")]
)
def test_it_answers_in_the_users_own_labels(labels):
    estimator = PartwiseClassifier(epochs=3, settings={"width": 0.25}).fit(IMAGES, labels)
    predicted = estimator.predict(IMAGES)
    assert predicted.dtype == np.asarray(labels).dtype
    assert (predicted == np.asarray(labels)).mean() > 0.8


def test_paths_and_images_are_taken_in_any_container(fitted, paths):
    images = [Image.open(path).copy() for path in paths]
    forms = [paths.to_frame(), paths.to_numpy()[:, None], list(map(Path, paths)), np.stack(images)]
    expected = fitted.predict_proba(paths)
    for form in (*forms, images):
        assert np.array_equal(fitted.predict_proba(form), expected)
    np.testing.assert_allclose(fitted.predict_proba(images[::-15]), expected[::-15], atol=1e-5)


def test_folds_and_candidates_share_one_pass_of_the_backbone(quick, monkeypatch):
    seen, at_depths = Counter(), Backbone.at_depths

    def noting(self, images, depths):
        seen.update((image[0] * 255).round().byte().numpy().tobytes() for image in images)
        return at_depths(self, images, depths)

    monkeypatch.setattr(Backbone, "at_depths", noting)
    images, labels = shapes(6, seed=77, side=56)
    search = GridSearchCV(quick, {"epochs": [1, 2]}, cv=2, scoring="neg_log_loss", refit=False)
    assert np.isfinite(search.fit(images, labels).cv_results_["mean_test_score"]).all()
    assert {seen[image.tobytes()] for image in images} == {1}


def test_groups_reach_the_folds_that_calibrate(quick, paths, monkeypatch):
    given, train = [], partwise.sklearn.train

    def noting(listing, **options):
        given.append(set(listing.to_dataset().groups))
        return train(listing, **options)

    monkeypatch.setattr(partwise.sklearn, "train", noting)
    labels, groups = np.repeat([0, 1], 8), np.arange(16) % 4
    found = cross_val_score(
        quick, paths, labels, groups=groups, cv=GroupKFold(2), params={"groups": groups}
    )
    assert np.isfinite(found).all()
    assert sorted([*given[0], *given[1]]) == ["0", "1", "2", "3"]


def test_its_detections_feed_a_pipeline_beside_other_columns(quick, paths):
    table = pd.DataFrame({"path": paths, "batch": np.repeat([0.0, 9.0], 8)})
    columns = ColumnTransformer([("parts", quick, "path")], remainder="passthrough")
    labels = np.repeat(["bar", "ring"], 8)
    pipeline = make_pipeline(columns, LogisticRegression()).fit(table, labels)
    assert list(pipeline.predict(table)) == list(labels)
    parts = columns.named_transformers_["parts"].get_feature_names_out()
    assert list(columns.get_feature_names_out()[:-1]) == [f"parts__{name}" for name in parts]


def test_its_threshold_can_be_tuned(quick, paths):
    labels = np.repeat(["bar", "ring"], 8)
    tuned = TunedThresholdClassifierCV(quick, cv=0.5, random_state=0).fit(paths, labels)
    is_ring = tuned.predict_proba(paths)[:, 1] >= tuned.best_threshold_
    assert list(tuned.predict(paths)) == list(np.where(is_ring, "ring", "bar"))


def test_it_is_quiet_and_makes_no_report_unless_asked(quick, logged, tmp_path):
    for asked in (False, True):
        estimator = clone(quick).set_params(report=asked, verbose=asked).fit(IMAGES, NAMES)
        estimator.model_.save(folder := tmp_path / str(asked))
        assert (folder / "report.html").exists() == asked == ("INFO" in logged.text)
        assert partwise.load(folder).edit(names={estimator.get_feature_names_out()[0]: "a"}).edits


@pytest.mark.parametrize(
    ("images", "labels", "error", "cause"),
    [
        (IMAGES.reshape(24, -1), NAMES, ValueError, r"\(24, 784\)"),
        ("photos", NAMES, TypeError, r"\bstr\b"),
        (IMAGES, NAMES[1:], partwise.InputError, "24 .* 23 "),
        (IMAGES, ["Bar", *NAMES[1:]], ValueError, "'Bar' .* 'bar'"),
        (IMAGES, ["good"] * 24, ValueError, "`normal`"),
        (IMAGES, np.linspace(0, 1, 24), ValueError, "continuous"),
        (IMAGES, [np.nan] + [0, 1] * 11 + [1], ValueError, "NaN"),
        (IMAGES, None, ValueError, "y should be a 1d array"),
    ],
)
def test_bad_data_are_refused(quick, images, labels, error, cause):
    with pytest.raises(error, match=cause):
        clone(quick).fit(images, labels)


def test_an_unreadable_image_is_named_and_never_dropped(fitted, paths):
    with pytest.raises(partwise.ImageError, match=r"gone\.png"):
        fitted.predict([*paths, "gone.png"])


@pytest.mark.parametrize("method", ["predict", "predict_proba", "transform"])
def test_it_must_be_fitted_first(quick, method):
    with pytest.raises(NotFittedError):
        getattr(quick, method)(IMAGES)


class OnRows(PartwiseClassifier):
    """scikit-learn's checks make rows of numbers. Each becomes an image, of a bar for each."""

    def fit(self, X, y, groups=None):
        return super().fit(drawn(X), y, groups)

    def _encoded(self, X):
        return super()._encoded(drawn(X))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = False, True
        return tags


def drawn(rows):
    heights = np.sin(np.asarray(rows, float))
    bars = (
        heights[:, None, np.arange(12) * heights.shape[1] // 12] > np.linspace(-1, 1, 12)[:, None]
    )
    return bars.astype(np.uint8) * 255


# The others test the validation of a matrix of features: its type, its width and its names.
@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_get_params_invariance",
        "check_set_params",
        "check_estimators_unfitted",
        "check_transformers_unfitted",
        "check_estimators_fit_returns_self",
        "check_estimators_overwrite_params",
        "check_dont_overwrite_parameters",
        "check_dict_unchanged",
        "check_fit_check_is_fitted",
        "check_fit_score_takes_y",
        "check_fit_idempotent",
        "check_estimators_pickle",
        "check_pipeline_consistency",
        "check_methods_sample_order_invariance",
        "check_methods_subset_invariance",
        "check_classifiers_one_label",
        "check_fit2d_1sample",
        "check_classifiers_regression_target",
        "check_requires_y_none",
        "check_supervised_y_2d",
        "check_supervised_y_no_nan",
    ],
)
def test_scikit_learns_own_checks(check):
    estimator = OnRows(epochs=1, settings={"width": 0.125})
    getattr(estimator_checks, check)("PartwiseClassifier", estimator)


def test_a_matrix_of_labels_gives_one_back(backbone):
    sets = [(), FAULTS[:1], FAULTS[1:], FAULTS] * 12
    X = [pixels for pixels, _ in faulty_plates(sets)]
    y = pd.DataFrame({name: [name in faults for faults in sets] for name in ("rust", "crack")})
    y["rare"] = False
    settings = {"epochs": 4, "whiten": False}
    classifier = PartwiseClassifier(backbone=backbone, image_size=112, settings=settings).fit(X, y)
    assert classifier.model_.classes == FAULTS
    assert classifier.predict(X[:4]).tolist() == [[0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 1, 0]]
    assert ((classifier.predict_proba(X[:4]) > 0.5) == y[:4].to_numpy()).all()
    assert classifier.score(X, y) > 0.9


@pytest.mark.parametrize(("good", "unusual"), [("ok", "unusual"), (0, -1)])
def test_good_parts_alone_make_it_a_detector(backbone, good, unusual):
    X = [pixels for pixels, _ in plates(24)]
    classifier = PartwiseClassifier(backbone=backbone, image_size=56, normal=good)
    classifier.fit(X, [good] * len(X))
    assert classifier.classes_.tolist() == sorted([good, unusual])
    new = [X[0], next(plates(1, "rust"))[0]]
    assert classifier.predict(new).tolist() == [good, unusual]
    assert classifier.classes_[classifier.predict_proba(new).argmax(1)].tolist() == [good, unusual]


def test_advice_says_what_takes_an_option_that_the_estimator_lacks(tmp_path):
    images, labels = shapes(8)
    (broken := tmp_path / "broken.png").write_bytes(b"no image")
    estimator = PartwiseClassifier(epochs=8, settings={"folds": 1})
    with refused("unreadable", "skip_bad", "partwise.train"):
        estimator.fit([*images, broken], [*labels, "bar"])
    with refused("unreadable", "on_error", "model_.predict"):
        estimator.fit(images, labels).predict([images[0], broken])
