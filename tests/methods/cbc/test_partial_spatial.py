import numpy as np

import partwise
from partwise.apps.demo.digits import load_digits

QUICK = {"batch_size": 8, "learning_rate": 0.02, "width": 0.25, "rotation": 0, "shift": 0}


def on_canvas(digits, top, left):
    return np.pad(digits, ((0, 0), (top, 12 - top), (left, 12 - left)))


def test_partial_spatial_reasoning_finds_a_shifted_digit_that_spatial_reasoning_misses():
    digits, labels = load_digits()
    chosen = np.isin(labels, (0, 2, 4, 7))
    digits, labels = digits[chosen], labels[chosen]
    training = (on_canvas(digits[::4], 6, 6), labels[::4])
    centred, shifted = ((on_canvas(digits[1::10], *at), labels[1::10]) for at in ((6, 6), (0, 12)))

    def trained(reasoning_size):
        chosen = QUICK | {"reasoning_size": reasoning_size}
        return partwise.train(training, recipe="cbc-mnist-uniform", epochs=2, settings=chosen)

    spatial, partial_spatial = trained("full"), trained(7)
    assert spatial.evaluate(centred).accuracy > 0.9
    assert spatial.evaluate(shifted).accuracy < 0.5
    assert partial_spatial.evaluate(shifted).accuracy > 0.85
