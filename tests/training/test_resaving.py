import io

import numpy as np
from PIL import Image

import partwise


def ring(seed):
    """From a fixed camera: the pictures differ only by the sensor's noise."""
    shade = np.where(abs(np.hypot(*np.mgrid[:28, :28] - 13.5) - 8) < 3, 180, 45)
    noisy = shade[..., None] + np.random.default_rng(seed).normal(0, 2, (28, 28, 3))
    return Image.fromarray(noisy.astype(np.uint8))


def as_jpeg(image):
    image.save(file := io.BytesIO(), "JPEG", quality=95)
    return file


def test_good_parts_that_were_saved_again_pass_and_defects_fail(backbone):
    data = ([ring(seed) for seed in range(20)], ["good"] * 20)
    model = partwise.train(data, backbone=backbone, image_size=56, normal="good", report=False)
    good = [ring(seed) for seed in range(100, 120)]
    doubled = [image.resize((56, 56), Image.Resampling.BICUBIC) for image in good]
    for images in (good, list(map(as_jpeg, good)), doubled):
        answers = model.predict(images)
        assert sum(answer.decision == "pass" for answer in answers) >= 17
        assert max(answer.familiarity for answer in answers) <= 1
    for image in (defects := good[:4]):
        image.paste((60, 60, 60), (4, 11, 8, 15))
    assert {x.decision for x in model.predict([*defects, *map(as_jpeg, defects)])} == {"fail"}
