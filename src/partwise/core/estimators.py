"""scikit-learn's classifiers, as probes."""

import warnings

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits


def fit_standardised(estimator: BaseEstimator, values: np.ndarray, labels: np.ndarray) -> Pipeline:
    # NumPy's and SciPy's thread pools fight each other here; one thread is several times faster.
    with warnings.catch_warnings(), threadpool_limits(1, "blas"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        return make_pipeline(StandardScaler(), estimator).fit(values, labels)
