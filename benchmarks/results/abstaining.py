"""What the default rule hands to a person: of test images, and of images it should not know."""

from statistics import mean

import numpy as np

from results.lab import SETS, spread

STRANGERS = 5  # from each of the other sets
BIRDS = {"wild", "birds"}  # Both come from CUB, so neither is strange to the other.


def hand_overs(lab):
    for name in SETS:
        model = lab.model(name)
        metrics, shape = model.metrics, (*model.info.image_size, 3)
        others = [other for other in SETS if other != name and {name, other} != BIRDS]
        strangers = [path for other in others for path in spread(lab.images(other), STRANGERS)]
        strangers += [np.full(shape, grey, np.uint8) for grey in (0, 128, 255)]
        strangers += list(np.random.default_rng(0).integers(0, 256, (2, *shape), np.uint8))
        yield {
            "Data": name,
            "Handed over": f"{metrics.rejected_share:.1%}",
            "Accuracy on the rest": f"{metrics.accuracy_when_accepted:.1%}",
            "Calibration error": f"{metrics.calibration_error:.1%}",
            "Class is plausible": f"{metrics.plausible_coverage.share:.1%}",
            "Strangers handed over": f"{mean(x.rejected for x in model.predict(strangers)):.0%}",
        }
