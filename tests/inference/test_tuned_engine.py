"""The default engine gives torch's answers, and needs no torch to do so."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from support import FIXTURES, plates, refused, snapshot, write_backbone

import partwise
from partwise.backbones.tuned import runtime
from partwise.data.decoding import decode
from partwise.decision import rounding
from partwise.decision.abstention import Abstention
from partwise.decision.rounding import Rounding
from partwise.inference import tuned_engine
from partwise.inference.tuned_engine import TunedEngine
from partwise.model import bundle_of
from partwise.store import graphs
from partwise.store.folder import stored_tensors

pytestmark = pytest.mark.usefixtures("tuned")

PATHS = sorted(FIXTURES.glob("images*/*.png"))
WITH_GRAPHS = FIXTURES / "format-4/graphs"
# Both packages fail as soon as they are imported. So would OpenVINO's sender of usage reports.
FORBIDDEN = ("torch", "transformers", "openvino_telemetry")


def assert_same_as_torch(model, against=None):
    engine = model._engine
    assert isinstance(engine, TunedEngine)
    images = [engine.prepare(None, decode(path), None) for path in PATHS]
    found, exact = (x.explain(images, against) for x in (engine, bundle_of(model).engine))
    for name in (field.name for field in fields(exact)):
        if (expected := getattr(exact, name)) is None:
            assert getattr(found, name) is None, name
        else:  # Rounding may move a box's edge, or a byte of the pixels.
            allowed = 1 if name in ("boxes", "pixels") else 5e-5
            difference = getattr(found, name).astype(float) - expected
            assert np.abs(difference).max() <= allowed, name


def predict_without_torch(folder, tmp_path, *options):
    for name in FORBIDDEN:
        (tmp_path / f"{name}.py").write_text(f"raise SystemExit('{name} was imported')")
    search = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "partwise", "predict", folder, PATHS[0], *options]
    environment = os.environ | {"PYTHONPATH": search}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "name",
    [
        "format-2/certified",
        "format-2/cifar10",
        "format-4/parts",
        "format-4/labels",
        "format-4/icaps-threshold",
    ],
)
def test_each_kind_of_model_computes_what_torch_does(name):
    assert_same_as_torch(partwise.load(FIXTURES / name), against=0)


def test_saved_graphs_compute_what_torch_does_today():
    """If this fails after a change to what a network computes, raise GRAPH_VERSION."""
    assert_same_as_torch(partwise.load(WITH_GRAPHS))


def test_an_old_model_is_traced_once_and_never_rewritten(tmp_path):
    folder = FIXTURES / "format-1/patches"
    before, (first,) = snapshot(folder), partwise.load(folder).predict(PATHS[0])
    assert json.loads(predict_without_torch(folder, tmp_path, "--json"))["scores"] == first.scores
    assert snapshot(folder) == before


def test_a_new_model_needs_neither_torch_nor_a_cache(photos, tmp_path):
    backbone = write_backbone(tmp_path / "backbone", blocks=2)
    options = {"backbone": backbone, "image_size": 56, "epochs": 2, "report": False}
    model = partwise.train(photos, tmp_path / "model", **options)
    assert_same_as_torch(model)
    shutil.rmtree(tmp_path / "cache")
    printed = json.loads(predict_without_torch(tmp_path / "model", tmp_path, "--json"))
    assert printed["scores"] == model.predict(PATHS[0])[0].scores
    assert not (tmp_path / "cache").exists()


def test_a_model_with_a_threshold_lists_defects_without_torch(tmp_path):
    assert "decision" in predict_without_torch(WITH_GRAPHS, tmp_path)


def test_graphs_hold_no_copy_of_the_weights():
    saved = partwise.load(WITH_GRAPHS)._stored
    shared = graphs.dump_graphs(saved.networks, stored_tensors(saved.files.contents))
    whole = graphs.dump_graphs(saved.networks, {})
    assert len(whole) - len(shared) > 3 * saved.networks.backbone.weights  # of 4 bytes each


def test_outdated_graphs_are_ignored(monkeypatch):
    assert partwise.load(WITH_GRAPHS)._stored.ready_networks is not None
    monkeypatch.setattr(graphs, "GRAPH_VERSION", b"next")
    assert partwise.load(WITH_GRAPHS)._stored.ready_networks is None


def test_graphs_that_are_gone_or_changed_are_not_missed(tmp_path):
    folder = shutil.copytree(WITH_GRAPHS, tmp_path / "model")
    for spoil in (lambda path: path.write_bytes(path.read_bytes() + b" "), Path.unlink):
        spoil(folder / "graphs.zip")
        assert partwise.load(folder)._stored.ready_networks is None


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_of_a_process_that_has_predicted_can_predict():
    script = f"""
import multiprocessing, partwise
model = partwise.load({str(WITH_GRAPHS)!r})
def labels(_):
    return [answer.label for answer in model.predict({[*map(str, PATHS[:3])]!r})]
for warm_up in (lambda: model.is_certified, lambda: labels(0)):
    warm_up()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(labels, [0]).get(120) == [labels(0)]
"""
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_a_loaded_model_outlives_its_folder_and_can_be_pickled(tmp_path):
    folder = shutil.copytree(WITH_GRAPHS, tmp_path / "model")
    model = partwise.load(folder)
    shutil.rmtree(folder)
    assert pickle.loads(pickle.dumps(model)).predict(PATHS) == model.predict(PATHS)
    assert model.explain(PATHS[0]).evidence


def test_a_damaged_report_stops_only_what_needs_it(tmp_path):
    folder = shutil.copytree(WITH_GRAPHS, tmp_path / "model")
    (folder / "report.json").write_text("{")
    model = partwise.load(folder)
    assert model.predict(PATHS[0])
    with refused("damaged_model", "report.json", error=partwise.ModelError):
        model.save(tmp_path / "copy")


@pytest.mark.skipif(not runtime.has_bfloat16(), reason="needs a processor with bfloat16")
def test_in_bfloat16_only_close_calls_and_defects_are_computed_again(monkeypatch):
    exact = partwise.load(WITH_GRAPHS)._engine
    photos = [pixels for fault in (None, "rust") for pixels, _ in plates(3, fault, seed=1)]
    images = [exact.prepare(None, decode(photo), None) for photo in photos]
    expected = exact.predict(images)
    is_flagged = exact.decision.unusualness(expected.scores) > 0
    good = is_flagged.argmin()
    assert 0 < is_flagged.mean() < 1
    monkeypatch.setenv("PARTWISE_PRECISION", "bfloat16")

    def computed_again(rule):
        decision = replace(exact.decision, abstention=rule, rounding=Rounding(score_error=0))
        found = TunedEngine(exact.networks, exact.preprocessing, decision).predict(images)
        return (found.scores == expected.scores).all(1)

    assert computed_again(Abstention()).tolist() == is_flagged.tolist()
    assert computed_again(Abstention(min_familiarity=float(expected.familiarity[good])))[good]


def test_training_measures_the_rounding_and_a_processor_with_vnni_uses_it(
    photos, backbone, monkeypatch
):
    monkeypatch.setattr(tuned_engine, "fastest_precision", lambda: "int8")
    monkeypatch.setattr(tuned_engine, "FEWEST_WEIGHTS", 0)
    monkeypatch.setattr(rounding, "LEAST_ERROR", 0)
    monkeypatch.setattr(rounding, "MOST_CLOSE_CALLS", 1)
    monkeypatch.setenv("PARTWISE_PRECISION", "auto")
    model = partwise.train(photos, backbone=backbone, image_size=56, epochs=4, recipe="patches")
    assert model._engine.precision == model._decision.rounding.precision == "int8"
    assert 0 < model._decision.rounding.score_error < 0.2
    rough = model.predict(photos / "test")
    assert partwise.load(WITH_GRAPHS)._engine.precision == "float32"  # It was never measured.

    monkeypatch.setenv("PARTWISE_PRECISION", "float32")
    exact = model.predict(photos / "test")
    assert [x.scores for x in rough] != [x.scores for x in exact]
    assert [(x.label, x.reject_reason) for x in rough] == [
        (x.label, x.reject_reason) for x in exact
    ]
