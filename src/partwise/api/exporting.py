"""`partwise export`: convert, compare with the model itself, and only then write."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from partwise.api.assessing import Assessor
from partwise.api.inputs import Pending
from partwise.console import log, track
from partwise.data import Picture, Preprocessing, decode
from partwise.errors import InputError, PartwiseError, missing_extra
from partwise.export.graph import Graph
from partwise.files import write_atomically
from partwise.findings import Export
from partwise.store.folder import Contents

TOLERANCE = 1e-3  # A label can then differ only where the gap is below twice this.
# On the model's height and width: as it is, enlarged, reduced, and both at once.
SCALES = ((1, 1), (0.4, 0.7), (2.3, 3.1), (0.6, 1.9))


def export(
    contents: Contents, assessor: Assessor, out: Path, own: Sequence[Pending], *, force: bool
) -> Export:
    try:
        from partwise.export.converting import runner, to_onnx
    except ImportError as error:
        raise InputError(missing_extra("export", "Exporting"), kind="missing_extra") from error
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out a FILE.onnx.", kind="destination")
    if out.exists() and not force:
        raise InputError(f"{out} exists. Pass --force to replace it.", kind="destination")

    log.info("Converting to ONNX")
    graph, preprocessing = Graph(contents, assessor.classifier), contents.config.preprocessing
    run = runner(content := to_onnx(graph))
    given = track((one.decode() for one in own), "Comparing", len(own))
    batches = chain(_made_up(graph), (_as_input(one, graph)[None] for one in given))
    rows = [row for one in batches for row in _differences(assessor, preprocessing, one, run(one))]
    scores, contributions, other_label = np.array(rows).T
    if not np.max([scores, contributions]) <= TOLERANCE:  # NaN fails too.
        raise PartwiseError(
            f"The ONNX file disagrees with the model, by {scores.max():.2g} in scores and "
            f"{contributions.max():.2g} in contributions, where {TOLERANCE} is allowed. It was not "
            "written. Try the versions of torch and onnxruntime in partwise's constraints.txt.",
            kind="export_mismatch",
        )
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, content)
    return Export(
        path=str(out),
        bytes=len(content),
        images_checked=len(rows),
        score_difference=float(scores.max()),
        contribution_difference=float(contributions.max()),
        labels_changed=int(other_label.sum()),
    )


def _made_up(graph: Graph) -> Iterator[np.ndarray]:
    """Batches of blotches with fine grain, so that the check needs no data."""
    to, generator = graph.config.preprocessing, torch.Generator().manual_seed(0)
    for index, (down, across) in enumerate(SCALES):
        size = (max(1, round(to.height * down)), max(1, round(to.width * across)))
        blotches = F.interpolate(torch.rand(1 + index % 3, 3, 5, 5, generator=generator), size)
        images = blotches.lerp(torch.rand(blotches.shape, generator=generator), 0.3)
        yield _in_range(images, graph)


def _as_input(picture: Picture, graph: Graph) -> np.ndarray:
    height, width, _ = picture.pixels.shape
    own_size = replace(graph.config.preprocessing, height=height, width=width, channels=3)
    return np.asarray(_in_range(own_size(picture)[None], graph)[0])


def _in_range(images: torch.Tensor, graph: Graph) -> np.ndarray:
    black, white = graph.value_range
    raw = images.permute(0, 2, 3, 1) * (white - black) + black
    return (raw if graph.dtype.is_floating_point else raw.round().byte()).contiguous().numpy()


def _differences(
    assessor: Assessor, preprocessing: Preprocessing, images: np.ndarray, got: dict[str, np.ndarray]
) -> Iterator[tuple[float, float, bool]]:
    """For each image: in scores, in contributions, and whether the label is another."""
    pictures = (decode(image, reduce_above=preprocessing.reduce_above) for image in images)
    seen = assessor.read(torch.stack(list(map(preprocessing, pictures))))
    for one, scores, contributions in zip(seen, got["scores"], got["contributions"], strict=True):
        # The file's own two classes: where two are nearly level, either order is right.
        label, rival = np.argsort(-scores, kind="stable")[:2].tolist()
        terms = {term.id: term.contribution for term in one.reading.terms(label, rival)}
        expected = np.array([terms.get(part, 0.0) for part in assessor.classifier.ids])
        own = one.reading.scores.numpy()
        yield abs(scores - own).max(), abs(contributions - expected).max(), own.argmax() != label
