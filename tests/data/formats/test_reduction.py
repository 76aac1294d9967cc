import numpy as np
import pytest
from PIL import Image

from partwise.data.decoding import decode
from partwise.data.formats import samples


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "1", "F", "I;16"])
@pytest.mark.parametrize("size", [(96, 64), (97, 65), (95, 131)])
@pytest.mark.parametrize("reduce_above", [10**6, 4000, 1000])
def test_strips_give_what_the_whole_image_does(monkeypatch, mode, size, reduce_above):
    noise = np.random.default_rng(0).integers(0, 256, (*size[::-1], 4), np.uint8)
    image = Image.fromarray(noise if mode == "RGBA" else noise[..., :3]).convert(mode)
    whole = decode(image, reduce_above=reduce_above).pixels
    monkeypatch.setattr(samples, "STRIP_PIXELS", 500)
    in_strips = decode(image, reduce_above=reduce_above).pixels
    # At an odd height, one row's centre can lie exactly between two rows of the result.
    assert (in_strips != whole).any(axis=(1, 2)).sum() <= 2 * (size[1] % 2)
