"""Large images: training on one label for each, and answering them with a model of small ones."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from partwise.analysis.audit.boxes import top_boxes
from partwise.analysis.audit.pointing import aim
from partwise.core.tile_grid import TileGrid
from partwise.data.spec import DataRequest
from partwise.inference.tiles.results import Region
from partwise.inference.tiles.rule import WholeImageRule, area_shares
from partwise.model import bundle_of
from results.lab import SEEDS

SIDE = 150  # of a tile of tissue
MOSAICS = {"train": 80, "test": 60}
DRAWS = {(1, 0): 1000, (1, 1): 1000, (12, 0): 1000, (12, 1): 1000}  # by tiles, and bad ones
DRAWS |= {(500, 0): 200, (500, 1): 200, (500, 10): 200}


def mosaics(lab):
    folder = lab.models / "mosaics/data"
    for seed, (split, count) in enumerate(MOSAICS.items()):
        masks = write_mosaics(lab.data / "tissue" / split, folder / split, count, (6, 6), seed)
    model = lab.model("mosaics", data=folder)
    malignant, found, boxed = pointing(model, folder, masks, "benign")
    yield {
        "Train / test": "{train} / {test}".format(**MOSAICS),
        "Accuracy": f"{model.info.accuracy:.1%}",
        "Tumours found": f"{found} of {malignant}",
        "With the top box on the tumour": boxed,
    }


def regions(lab):
    """Each test patch is answered once, and large images are drawn from those answers."""
    rows = [
        (path, "tumor" if path.parent.name == "tumor" else "benign", split)
        for split in ("train", "test")
        for path in lab.images("tissue", split)
    ]
    table, pools = lab.table("tumor", ("path", "label", "split"), rows), []
    good, bad = ([row[0] for row in rows if row[1:] == (x, "test")] for x in ("benign", "tumor"))
    for model in (lab.model("tumor", seed, table) for seed in SEEDS):
        pools.append((model._decision, model.predict(good), model.predict(bad)))
    for (tiles, faults), draws in DRAWS.items():
        called, handed_over = np.mean([outcomes(*x, tiles, faults, draws) for x in pools], axis=0)
        yield {
            "Tiles": tiles,
            "Of tumour": faults,
            "Called tumour": f"{called:.1%}",
            "Handed over": f"{handed_over:.1%}",
        }


def outcomes(decision, good, bad, tiles, faults, draws):
    """The shares of large images that come out bad, and that are handed over."""
    rule, grid = WholeImageRule.of(decision, None, None), TileGrid((tiles, 1), 1)
    generator, found = np.random.default_rng(0), []
    for _ in range(draws):
        answers = [
            pool[index]
            for pool, count in ((good, tiles - faults), (bad, faults))
            for index in generator.choice(len(pool), count, replace=count > len(pool))
        ]
        regions = [Region(**vars(x), box=box) for x, box in zip(answers, grid.boxes, strict=True)]
        verdict = rule.verdict(regions, area_shares(regions, grid))
        whole = replace(regions[verdict.ranking[0]], **verdict.changes)
        is_bad = not set(whole.labels).isdisjoint(rule.bad)
        found.append((is_bad and not whole.rejected, whole.rejected))
    return np.mean(found, axis=0)


def write_mosaics(tissue, folder, count, shape, seed, suffix="png"):
    """Every other one has one or two tiles of tumour, and a mask. Returns the masks' folder."""
    generator, files = np.random.default_rng(seed), sorted(tissue.glob("*/*"))
    tumours = [file for file in files if file.parent.name == "tumor"]
    others = [file for file in files if file.parent.name != "tumor"]
    (rows, columns), places, masks = shape, np.prod(shape), folder.parents[1] / "masks"
    for index in range(count):
        label = ("benign", "malignant")[index % 2]
        drawn = generator.choice(len(others), places, replace=places > len(others))
        tiles, mask = [others[at] for at in drawn], np.zeros(places, bool)
        for at in generator.choice(places, generator.integers(1, 3) * (index % 2), replace=False):
            tiles[at], mask[at] = tumours[generator.integers(len(tumours))], True
        mosaic = Image.new("RGB", (columns * SIDE, rows * SIDE))
        for at, file in enumerate(tiles):
            mosaic.paste(Image.open(file), (at % columns * SIDE, at // columns * SIDE))
        for parent in (folder, masks):
            (parent / label).mkdir(parents=True, exist_ok=True)
        name = f"{folder.name}{index:03}"
        mosaic.save(folder / label / f"{name}.{suffix}")
        Image.fromarray(mask.reshape(shape)).resize(mosaic.size).save(masks / label / f"{name}.png")
    return masks


def pointing(model, data, masks, normal):
    """Of the test images that aren't `normal`: how many, how many found, and boxed as well."""
    bundle, counts = bundle_of(model), np.zeros(3, int)
    with bundle.encoded(DataRequest(data)) as encoded:
        for boxed in top_boxes(bundle.engine.classifier, bundle.decision, encoded.unseen):
            path = Path(encoded.dataset.images.name(boxed.row))
            if path.parent.name != normal:
                mask = np.asarray(Image.open(masks / path.parent.name / f"{path.stem}.png")) > 0
                is_found = model.classes[boxed.label] != normal
                counts += 1, is_found, is_found and aim(boxed, mask, (1, 1)).overlaps
    return counts
