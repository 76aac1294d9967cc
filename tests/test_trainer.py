import re

import numpy as np
import pytest
import torch
from PIL import Image
from support import FIXTURES, SHAPES, refused, shapes, snapshot, write_classes

import partwise
from partwise.model import bundle_of
from partwise.training import fitting

QUICK = {"epochs": 4, "settings": {"width": 0.25, "batch_size": 8}}
QUICK_ON_BACKBONE = {"image_size": 56, "epochs": 2, "settings": {"folds": 2}}
DATA = shapes(12)


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


@pytest.mark.parametrize("on_backbone", [False, True])
def test_the_same_seed_gives_the_same_model(tmp_path, backbone, on_backbone):
    options = {"backbone": backbone, **QUICK_ON_BACKBONE} if on_backbone else QUICK
    for name, seed in (("a", 3), ("b", 3), ("c", 4)):
        torch.rand(5)
        partwise.train(DATA, tmp_path / name, seed=seed, **options)
    assert weights(tmp_path / "a") == weights(tmp_path / "b") != weights(tmp_path / "c")


def test_training_leaves_the_callers_generator_and_the_data_alone(photos):
    state, files = torch.get_rng_state(), snapshot(photos)
    partwise.train(photos, **QUICK)
    assert torch.equal(torch.get_rng_state(), state)
    assert snapshot(photos) == files


@pytest.mark.parametrize("on_backbone", [False, True])
def test_test_data_never_steer_the_model(backbone, on_backbone):
    options = {"backbone": backbone, **QUICK_ON_BACKBONE} if on_backbone else QUICK
    images, labels = shapes(5, seed=7)
    tests = (shapes(4, seed=8), (images, labels[::-1]))
    first, second = (partwise.train(DATA, test=test, **options).info for test in tests)
    assert first.model_id == second.model_id
    assert (first.scored_on, first.scored_images, second.scored_images) == ("test", 12, 15)


def test_a_torch_dataset_trains_like_its_arrays():
    labels = torch.tensor(list(map(SHAPES.index, DATA[1])))
    dataset = torch.utils.data.TensorDataset(torch.from_numpy(DATA[0]), labels)
    dataset.classes = SHAPES
    ids = {partwise.train(source, **QUICK).info.model_id for source in (dataset, DATA)}
    assert len(ids) == 1


def test_baselines(patch_model, scratch_model, photos):
    assert "logistic regression" in partwise.load(patch_model).info.baseline
    assert partwise.load(scratch_model).info.baseline_accuracy is None
    compared = partwise.train(photos, baseline=True, **QUICK).info
    assert "softmax head" in compared.baseline
    assert compared.baseline_accuracy > 0.8


@pytest.mark.parametrize("counts", [(1, 12, 12), (2, 2, 2), (1, 1, 1), (200, 2, 2), (3, 3, 3)])
@pytest.mark.parametrize("on_backbone", [False, True])
def test_tiny_and_lopsided_classes_train_with_a_warning(counts, on_backbone, backbone, logged):
    images, labels = shapes(200)
    rows = [200 * label + row for label, count in enumerate(counts) for row in range(count)]
    options = (
        {"backbone": backbone, "image_size": 56, "epochs": 2} if on_backbone else {"epochs": 8}
    )
    model = partwise.train((images[rows], [labels[row] for row in rows]), **options)
    assert model.classes == SHAPES
    assert model.info.caveats
    firsts = (re.sub(r" `check` .*", "", one.message) for one in model.info.caveats)
    assert all(warning in logged.text for warning in firsts)


def test_a_truncated_image_is_named_before_training_unless_skipped(tmp_path):
    data = write_classes(tmp_path / "data", *DATA)
    (data / "bar/0.png").write_bytes((data / "bar/0.png").read_bytes()[:200])
    with refused("unreadable", "0.png", "skip_bad=True"):
        partwise.train(data, tmp_path / "model", **QUICK)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
    info = partwise.train(data, skip_bad=True, **QUICK).info
    assert info.training_images + info.scored_images == 35


def test_the_range_of_deep_images_is_saved_with_the_model(tmp_path):
    twelve_bits = (DATA[0].astype(np.float64) * 4095 / 255).round().astype(np.uint16)
    partwise.train(write_classes(tmp_path / "data", twelve_bits, DATA[1]), tmp_path / "m", **QUICK)
    model = partwise.load(tmp_path / "m")
    assert model.info.value_range == (0, 4095)
    deep, plain = model.predict([Image.fromarray(twelve_bits[0]), DATA[0][0]])
    assert deep.scores == pytest.approx(plain.scores, abs=1e-3)


def test_nan_is_reported_as_divergence(tmp_path):
    wild = {"learning_rate": 1e30, "unit_filters": False}
    with refused("diverged", "nan", "learning_rate", error=partwise.TrainingError):
        partwise.train(DATA, tmp_path / "model", epochs=3, settings=wild)
    assert not list(tmp_path.iterdir())


def test_nan_scores_have_the_same_remedy(monkeypatch):
    monkeypatch.setattr(fitting, "score", lambda *_: torch.tensor([[torch.nan]]))
    with refused("diverged", "NaN", "learning_rate", error=partwise.TrainingError):
        fitting.scored(None, None, "Checking")


def test_the_hardware_is_that_on_which_the_model_trained(monkeypatch):
    monkeypatch.setenv("PARTWISE_PRECISION", "bfloat16")  # From scratch, a CPU ignores that.
    model = partwise.train(DATA, device="cpu", **QUICK)
    hardware = bundle_of(model).config.provenance.hardware
    assert "float32" in hardware
    monkeypatch.setattr("partwise.training.packing._hardware", lambda _: "another machine")
    edited = bundle_of(model.edit(data=DATA, reject_rate=0.2))
    assert edited.config.provenance.hardware == hardware


def test_a_model_of_good_parts_alone_had_no_epochs():
    assert partwise.load(FIXTURES / "format-3/good-only").info.epochs == 0


def test_one_class_for_every_image_is_reported_as_divergence(tmp_path):
    with refused("diverged", "class '", "learning_rate", error=partwise.TrainingError):
        partwise.train((np.zeros_like(DATA[0]), DATA[1]), tmp_path / "model", **QUICK)
    assert not list(tmp_path.iterdir())


def test_a_private_model_holds_no_crops_or_paths(photos, backbone, tmp_path):
    partwise.train(photos, tmp_path / "m", backbone=backbone, private=True, **QUICK_ON_BACKBONE)
    files = snapshot(tmp_path / "m")
    assert not any(name.startswith("examples") for name in files)
    assert b"image/jpeg" not in files["report.html"]
    assert not any(str(photos.parent).encode() in content for content in files.values())
    assert "rather than" in partwise.load(tmp_path / "m").explain(DATA[0][0]).to_html()


@pytest.mark.parametrize(
    ("options", "facts"),
    [
        ({"recipe": "fast"}, ("'fast'", "patches")),
        ({"image_size": 0}, (4096,)),
        ({"device": "abacus"}, ("'abacus'", "device='cpu'")),
        ({"recipe": "patches", "backbone": "none"}, ("patches", "backbone='none'")),
    ],
)
def test_bad_options_are_refused(options, facts):
    with refused("bad_setting", *facts):
        partwise.train(DATA, **options)


def test_an_unknown_method_is_refused():
    with refused("unknown_method", "'svm'", "icaps"):
        partwise.train(DATA, method="svm")


def test_a_model_is_not_written_into_its_data(photos):
    with refused("destination", photos / "model"):
        partwise.train(photos, photos / "model")
