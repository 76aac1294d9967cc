"""Rejection and audits: python benchmarks/trust.py MODEL DATA [--masks DIR] [--strangers DATA...]

The model should reject strangers, which are images of other data sets, and blanks and noise.
"""

import argparse

import numpy as np

import partwise
from partwise.core.wording import percent
from partwise.data.sources import open_dataset


def rejected(model, images):
    return percent(np.mean([one.rejected for one in model.predict(images)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--masks")
    parser.add_argument("--strangers", nargs="*", default=[])
    parser.add_argument("--images", type=int, default=100, help="from each set of strangers")
    options = parser.parse_args()
    model, generator = partwise.load(options.model), np.random.default_rng(0)

    audit = model.audit(options.data, masks=options.masks)
    for name in ("accuracy", "calibration_error", "brier_score", "constant_brier_score"):
        print(f"{name}: {getattr(audit.metrics, name):.4f}")
    print(f"rejected: {percent(audit.metrics.rejected_share)}")
    print(f"accuracy when accepted: {percent(audit.metrics.accuracy_when_accepted)}")
    print(audit.faithfulness, audit.pointing, sep="\n")
    print(f"suspects: {len(audit.suspects)} of {model.info.components}")

    shape = (*model.info.image_size, model.info.channels)
    blanks = [np.full(shape, grey, np.uint8) for grey in range(0, 256, 15)]
    print(f"blanks rejected: {rejected(model, blanks)}")
    print(f"noise rejected: {rejected(model, generator.integers(0, 256, (20, *shape), np.uint8))}")
    for source in options.strangers:
        dataset = open_dataset(source)
        rows = generator.permutation(dataset.rows("test"))[: options.images]
        print(
            f"{source} rejected: {rejected(model, [dataset.images.read(r).pixels for r in rows])}"
        )


if __name__ == "__main__":
    main()
