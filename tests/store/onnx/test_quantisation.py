import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from partwise.store.onnx.quantisation import weight_codes


@given(arrays("f4", array_shapes(min_dims=2, max_dims=2), elements=st.floats(-9, 9, width=32)))
def test_codes_are_the_nearest_and_no_pair_can_saturate_sixteen_bits(weight):
    codes, steps = weight_codes(weight)
    assert (np.abs(codes * steps - weight) <= 0.501 * steps).all()
    for start in range(0, len(codes), 2):
        pair = codes[start : start + 2].astype(int)
        assert (255 * pair.clip(0).sum(0) <= 32767).all()
        assert (255 * pair.clip(None, 0).sum(0) >= -32768).all()
