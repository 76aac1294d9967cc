import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from partwise.backbones.preprocessing import Preprocessing
from partwise.store.onnx.resizing import resize, resize_weights

SIZES = st.tuples(st.integers(1, 90), st.integers(1, 90))
MODEL_SIZES = SIZES.filter(lambda size: size[1] > 1)  # torch gets a single column wrong.


@given(SIZES, MODEL_SIZES, st.sampled_from([1, 3]))
def test_two_products_resize_as_a_model_does(size, to, channels):
    images = np.random.default_rng(0).random((2, *size, 3), np.float32)
    found = resize(torch.from_numpy(images), *map(resize_weights, size, to), channels)
    np.testing.assert_allclose(found, Preprocessing(*to, channels).stretch(images), atol=2e-5)
