"""The bias check on tinted digits: python benchmarks/bias.py mnist/ [--images N]

One model trains on digits of which 95% have their class's tint, and one on random tints.
"""

import argparse
import colorsys

import numpy as np

import partwise
from partwise.data.sources import open_dataset

TINTS = np.array([colorsys.hsv_to_rgb(digit / 10, 1, 1) for digit in range(10)])


def tinted(dataset, rows, share_by_class, generator):
    labels = dataset.labels[rows]
    by_class = generator.random(len(rows)) < share_by_class
    tints = TINTS[np.where(by_class, labels, generator.integers(10, size=len(rows)))]
    grey = np.stack([dataset.images.read(row).pixels for row in rows])
    return (grey * tints[:, None, None]).round().astype(np.uint8), labels


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--epochs", type=int, default=6)
    options = parser.parse_args()
    dataset, generator = open_dataset(options.data), np.random.default_rng(0)
    random_test = tinted(dataset, dataset.rows("test")[:2000], 0, generator)
    for share in (0.95, 0):
        data = tinted(dataset, dataset.rows("train")[: options.images], share, generator)
        model = partwise.train(data, method="icaps", backbone="none", epochs=options.epochs)
        warnings = [notice.message for notice in model.info.caveats]
        print(f"{share:.0%} tinted by class; warnings: {warnings}")
        print(f"  accuracy on random tints: {model.evaluate(random_test).accuracy:.3f}")
        for bias in model.audit(data).bias:
            print(f"  {bias}", flush=True)


if __name__ == "__main__":
    main()
