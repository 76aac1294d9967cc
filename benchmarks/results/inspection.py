"""Detection from good parts alone, and with a few defects.

A model is tested on the good parts of the test split, and on every defect of both splits that it
didn't train on.
"""

import random
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from partwise.data.sources import open_dataset

NORMAL = {"screws": "good", "pcb": "good", "tiles": "free", "fabric": "good"}
QUICK = {"settings": {"test_boxes": False}, "report": False}  # Neither changes a label.


class Case(NamedTuple):
    data: str
    defects: int = 0
    masks: bool = False

    def __str__(self):
        more = f" and {self.defects} {'masked ' * self.masks}defects" if self.defects else ""
        return f"{self.data}, good parts{more}"


CASES = (
    *(Case("screws"), Case("screws", 5), Case("pcb"), Case("pcb", 5)),
    *(Case("fabric"), Case("fabric", 5, masks=True), Case("tiles")),
)


def detection(lab):
    for case in CASES:
        found = trained(lab, case).info.detection
        yield {
            "Trained on": str(case),
            "AUROC": f"{found.auroc:.3f}",
            "Defects found": f"{found.found.share:.0%} of {found.defects}",
            "False alarms": f"{found.false_alarms.share:.0%} of {found.normal}",
        }


def trained(lab, case):
    root, normal = lab.data / case.data, NORMAL[case.data]
    listed = open_dataset(root / "train.csv" if case.data == "tiles" else root / "train")
    paths = [Path(listed.images.name(row)) for row in range(len(listed))]
    groups = {} if listed.groups is None else dict(zip(paths, listed.groups, strict=True))

    def mask_of(path):
        mask = lab.data / "masks" / case.data / path.parent.name / f"{path.stem}.png"
        return mask if case.masks and mask.exists() and Image.open(mask).getbbox() else ""

    good = [path for path in paths if path.parent.name == normal]
    defects = [path for path in paths if path.parent.name != normal]
    candidates = list(filter(mask_of, defects)) if case.masks else defects
    known = random.Random(0).sample(candidates, case.defects)
    tested = lab.images(case.data) + [path for path in defects if path not in known]
    rows = [(x, x.parent.name, groups.get(x, ""), "train", mask_of(x)) for x in good + known]
    rows += [(x, x.parent.name, groups.get(x, ""), "test", "") for x in tested]
    name = f"{case.data}-with-{case.defects}"
    table = lab.table(name, ("path", "label", "group", "split", "mask"), rows)
    return lab.model(name, data=table, normal=normal, **QUICK)
