"""Whether reasons are few and have boxes, and whether the boxes lie where they should."""

import csv
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

import numpy as np
import torch
from PIL import Image

from partwise.analysis.audit.box_tests import run_box_tests
from partwise.core.classifier import Terms, best_two
from partwise.core.seeding import seeded
from partwise.data.spec import DataRequest
from partwise.model import bundle_of
from results.lab import SETS

# CUB's annotated points. A box is on the region of the point that is nearest to its middle.
REGIONS = {
    "head": ("beak", "crown", "forehead", "left eye", "right eye", "nape", "throat", "head", "eye"),
    "front": ("breast", "belly"),
    "wing": ("left wing", "right wing", "back", "wing"),
    "tail": ("tail",),
    "leg": ("left leg", "right leg", "legs"),
}
REGION_OF = {name: region for region, names in REGIONS.items() for name in names}
FAR = 0.15  # of the image's longer side
NOTABLE = 0.1  # of the largest contribution


def readability(lab):
    for name in SETS:
        model = lab.model(name)
        terms, _ = explained(model, lab.data / name)
        present, absent = bundle_of(model).engine.classifier.plans()
        has_box = terms.regions[..., 2] > 0
        has_evidence = present.argmax(0).unique()  # Good parts may be known by what they lack.
        is_judged = torch.isin(terms.scores.argmax(1), has_evidence)
        supports = (has_box & (terms.contributions > 0)).any(1)[is_judged]
        yield {
            "Data": name,
            "Components": model.info.components,
            "Most in one class": int((present + absent > 0).sum(1).max()),
            "Answers with a box in their favour": f"{supports.float().mean():.0%}",
        }


def shared_parts(lab):
    model = lab.model("wild")
    terms, paths = explained(model, lab.data / "wild")
    places = regions(terms, paths, lab.data / "wild")
    sizes = terms.contributions.abs()
    is_notable = (sizes >= NOTABLE * sizes.amax(1, keepdim=True)).numpy()
    covered = [
        len(REGIONS.keys() & row[kept]) for row, kept in zip(places, is_notable, strict=True)
    ]
    usual = [commonest(column)[1] for column in places.T if (column != "").any()]
    fits = list(names_that_fit(model, places))
    yield {
        "Data": "wild",
        "A component is on its usual region": f"{mean(usual):.0%}",
        "Regions in an answer": f"{mean(covered):.1f} of {len(REGIONS)}",
        "Suggested names that fit": f"{sum(fits)} of {len(fits)}",
    }


def boxes_of_defects(lab):
    for name in ("pcb", "tiles"):
        bundle = bundle_of(lab.model(name))
        request = DataRequest(lab.data / name, masks=lab.data / "masks" / name)
        with bundle.encoded(request) as data, seeded(0):
            tests = run_box_tests(bundle, data, data.split("test"))
        for label, hidden in tests.faithfulness.per_class.items():
            if hidden.passed is not None:
                pointing = tests.pointing.per_class[label]
                yield {
                    "Class": f"{name}, {label}",
                    "Top box touches the mask": f"{pointing.overlap.images} of {pointing.images}",
                    "Gap lost by hiding the top boxes": f"{hidden.evidence_drop:.0%}",
                    "By hiding random ones": f"{hidden.random_drop:.0%}",
                }


@torch.no_grad()
def explained(model, folder):
    """The terms of each test image, and the images' paths."""
    bundle = bundle_of(model)
    with bundle.encoded(DataRequest(folder)) as data:
        test, explain = data.split("test"), bundle.engine.classifier.explain
        terms = Terms(*test.collect(16, lambda x: explain(x.read(), best_two, torch.float64)[:6]))
        return terms, [data.dataset.images.name(row) for row in test.rows]


def regions(terms: Terms, paths: list[str], folder: Path) -> np.ndarray:
    """The region that each box lies on: N × K, with '' for no box and 'none' for no region."""
    points = defaultdict(list)
    with (folder / "parts.csv").open(newline="") as table:
        for row in csv.DictReader(table):
            points[Path(row["path"]).name].append((REGION_OF[row["part"]], row["x"], row["y"]))
    found = []
    for path, shown in zip(paths, terms.regions.numpy(), strict=True):
        annotated, size = np.array(points[Path(path).name]), Image.open(path).size
        middles = (shown[:, :2] + shown[:, 2:]) / 2 * size
        distances = np.linalg.norm(middles[:, None] - annotated[:, 1:].astype(float), axis=2)
        nearest = np.where(
            distances.min(1) < FAR * max(size), annotated[distances.argmin(1), 0], "none"
        )
        found.append(np.where(shown[:, 2] > 0, nearest, ""))
    return np.array(found)


def names_that_fit(model, places):
    parts = bundle_of(model.edit(auto_name=True)).parts
    for shared in {part.shared for part in parts if part.shared.named_by == "model"}:
        region, _ = commonest(places[:, [part.shared == shared for part in parts]].flatten())
        yield REGION_OF.get(shared.name) == region


def commonest(places: np.ndarray) -> tuple[str, float]:
    counts = Counter(places[places != ""].tolist())
    region = max(REGIONS, key=counts.__getitem__)
    return region, counts[region] / counts.total()
