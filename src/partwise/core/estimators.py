"""scikit-learn's estimators, as probes and for clustering."""

import warnings
from functools import cache

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import ThreadpoolController
from torch import Tensor


def fit_standardised(estimator: BaseEstimator, values: np.ndarray, labels: np.ndarray) -> Pipeline:
    # NumPy's and SciPy's thread pools fight each other here; one thread is several times faster.
    with warnings.catch_warnings(), _thread_pools().limit(limits=1, user_api="blas"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        return make_pipeline(StandardScaler(), estimator).fit(values, labels)


def cluster_centres(vectors: Tensor, count: int) -> Tensor:
    """By k-means, seeded from torch's generator."""
    clusters = KMeans(count, n_init=4, random_state=int(torch.randint(2**31, ())))
    # Several threads would add up in any order, and a seed's weights would vary.
    with warnings.catch_warnings(), _thread_pools().limit(limits=1):
        warnings.simplefilter("ignore", ConvergenceWarning)
        return torch.from_numpy(clusters.fit(vectors.numpy()).cluster_centers_)


@cache
def _thread_pools() -> ThreadpoolController:
    """Those of the imports above. Looking for them takes longer than a small fit."""
    return ThreadpoolController()
