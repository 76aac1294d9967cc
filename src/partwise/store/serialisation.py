"""From a whole model in memory to the files of its folder, and back."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from pydantic import TypeAdapter
from safetensors import SafetensorError
from torch import Tensor

from partwise.backbones.backbone import Backbone
from partwise.backbones.loading import open_backbone, save_backbone
from partwise.backbones.whitening import Whitening
from partwise.core.errors import InputError, ModelError
from partwise.core.files import flush_to_disk
from partwise.core.results import Edit
from partwise.store.bundle import ModelBundle
from partwise.store.config import damaged, dump_config, dump_json
from partwise.store.folder import (
    BACKBONE_FILES,
    CHECKED_ON_USE,
    CONFIG,
    CROPS,
    EDITS,
    GALLERY,
    GRAPHS,
    HISTORY,
    METRICS,
    OPINIONS,
    REPORT,
    REPORT_DATA,
    WEIGHTS,
    ModelFiles,
    blaming,
    digest,
    files_in,
    require_unchanged,
    stored_tensors,
)
from partwise.store.gallery import Gallery
from partwise.store.graphs import dump_graphs
from partwise.store.history import History
from partwise.store.migrations import migrated_edits, migrated_history
from partwise.store.scorecard import dump_scorecard
from partwise.store.sparse import packed, unpacked

_REFERENCES = "familiarity.references"
_EDITS = TypeAdapter(tuple[Edit, ...])


def dump_weights(
    weights: Mapping[str, Tensor], backbone: Backbone | None, references: Tensor | None
) -> bytes:
    """All that training fitted: the method's tensors, the whitening and the references."""
    kept = {} if references is None else {_REFERENCES: references}
    whitening = backbone.whitening.state_dict(prefix="whitening.") if backbone else {}
    return safetensors.torch.save({**packed(weights), **whitening, **kept})


def write_model(bundle: ModelBundle, folder: Path) -> None:
    """Fill a new folder. `Destination` then moves it into place."""
    history = bundle.history.to_tensors()
    files = {
        WEIGHTS: dump_weights(bundle.weights, bundle.backbone, bundle.references),
        METRICS: dump_scorecard(bundle.scorecard),
        REPORT_DATA: bundle.report_data,
        OPINIONS: bundle.opinions,
        GALLERY: bundle.gallery.dump() if bundle.gallery else None,
        HISTORY: safetensors.torch.save(packed(history)) if history else None,
        EDITS: dump_json(_EDITS.dump_python(bundle.edits)) if bundle.edits else None,
        **{f"examples/{part}.jpg": strip for part, strip in bundle.crops.items()},
    }
    contents = {name: content for name, content in files.items() if content is not None}
    if bundle.backbone is not None:
        save_backbone(bundle.backbone, folder / "backbone")
    saved = {name: (folder / name).read_bytes() for name in files_in(folder)}
    if bundle.networks is not None:
        contents[GRAPHS] = dump_graphs(bundle.networks, stored_tensors(contents | saved))
    digests = {name: digest(name, content) for name, content in sorted((contents | saved).items())}
    if bundle.report is not None:
        contents[REPORT] = bundle.report
    for name, content in (contents | {CONFIG: dump_config(bundle.config, digests)}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    for name in files_in(folder):
        flush_to_disk(folder / name)


def unpack(files: ModelFiles) -> ModelBundle:
    config, contents = files.config, files.contents
    with blaming(files.folder):
        require_unchanged(CHECKED_ON_USE, contents, files.digests)
        weights = _tensors(contents, WEIGHTS)
        tensors = _tensors(contents, HISTORY) if HISTORY in contents else {}
        history = History.from_tensors(config.upgraded(tensors, migrated_history))
        edits = _edits(files) if EDITS in contents else ()
        gallery = Gallery.parse(contents[GALLERY]) if GALLERY in contents else None
        backbone = _backbone(files)
    if backbone is not None and {"whitening.mean", "whitening.matrix"} <= weights.keys():
        mean, matrix = weights.pop("whitening.mean"), weights.pop("whitening.matrix")
        backbone.whitening = Whitening(mean, matrix, config.settings.get("smoothing", 1))
    crops = filter(None, map(CROPS.fullmatch, contents))
    return ModelBundle(
        config,
        weights,
        backbone,
        files.scorecard,
        crops={int(match[1]): contents[match[0]] for match in crops},
        report=contents.get(REPORT),
        references=weights.pop(_REFERENCES, None),
        history=history,
        edits=edits,
        report_data=contents.get(REPORT_DATA),
        opinions=contents.get(OPINIONS),
        gallery=gallery,
    )


def _tensors(contents: Mapping[str, bytes], name: str) -> dict[str, Tensor]:
    try:
        return unpacked(safetensors.torch.load(contents[name]))
    except (LookupError, RuntimeError, SafetensorError, TypeError) as error:
        raise damaged(f"{name} can't be read ({error})") from error


def _edits(files: ModelFiles) -> tuple[Edit, ...]:
    try:
        document = json.loads(files.contents[EDITS])
        return _EDITS.validate_python(files.config.upgraded(document, migrated_edits))
    except (LookupError, TypeError, ValueError) as error:
        raise damaged(f"{EDITS} is invalid") from error


def _backbone(files: ModelFiles) -> Backbone | None:
    """From a copy of just its two files. transformers would act on others, such as an adapter."""
    if (entry := files.config.backbone) is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        for name in BACKBONE_FILES:
            Path(folder, Path(name).name).write_bytes(files.contents[name])
        try:
            return open_backbone(Path(folder), entry.normalisation, name=entry.name)
        except InputError as error:
            kind = error.kind if error.kind == "missing_extra" else "damaged_model"
            raise ModelError(str(error), kind=kind) from error
