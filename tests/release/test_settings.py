"""Every key of `--set` and every recipe's name, as the first release had them."""

import json

import pytest
from release.outputs import FIXTURES, MODELS

FINETUNING = ("finetune_epochs", "finetune_rate", "finetune_flip")
CBC_PAPER = [
    *(f"cbc-mnist-{one}" for one in ("10", "9", "8", "alpha", "uniform")),
    *(f"cbc-mnist-{one}" for one in ("identity", "identity-low-margin")),
    *(f"cbc-{one}" for one in ("gtsrb", "cifar10", "imagenet", "ablation")),
]
ICAPS_PAPER = ["icaps-mnist", "icaps-svhn", "icaps-celeba"]
RECIPES = {
    "cbc": ["scratch", "patches", "certified", *CBC_PAPER, *(f"{one}-paper" for one in CBC_PAPER)],
    "icaps": ["default", "paper", *ICAPS_PAPER, *(f"{one}-paper" for one in ICAPS_PAPER)],
}
DATA = FIXTURES / "training.npz"


def stored_settings(model):
    """A model stores every setting, and these three have flags of their own."""
    settings = json.loads((MODELS / model / "config.json").read_bytes())["settings"]
    return {k: v for k, v in settings.items() if k not in ("name", "image_size", "backbone")}


@pytest.fixture
def require_settable(run, tmp_path):
    def train(settings, *flags):
        for key, value in settings.items():
            text = ",".join(map(str, value)) if isinstance(value, list) else str(value).lower()
            flags += ("--set", f"{key}={text}")
        printed = json.loads(run("train", DATA, "--out", tmp_path / "m", "--json", *flags).stdout)
        assert {key: printed["settings"][key] for key in settings} == settings

    return train


def test_the_keys_of_cbc(require_settable):
    settings = {k: v for k, v in stored_settings("spatial").items() if k not in FINETUNING}
    # A key that would have no effect is refused, so both losses and no fixed total are in use.
    settings |= {"warmup": 0.1, "warmup_loss": "margin", "components": None, "epochs": 8}
    require_settable(settings, "--image-size", 16)


def test_the_keys_of_finetuning(require_settable):
    stored = stored_settings("finetuned")
    settings = {key: stored[key] for key in (*FINETUNING, "finetune_blocks", "epochs")}
    backbone = MODELS / "finetuned/backbone"
    require_settable(settings, "--finetune", "--backbone", backbone, "--image-size", 56)


def test_the_keys_of_icaps(require_settable):
    require_settable(stored_settings("icaps-cnn"), "--method", "icaps", "--image-size", "12x8")


@pytest.mark.parametrize("method", RECIPES)
def test_the_recipes_are_still_offered(run, tmp_path, method):
    flags = ("--method", method, "--recipe", "unknown", "--out", tmp_path / "m")
    offered = run("train", DATA, *flags, status=2).stderr.replace(",", " ").replace(".", " ")
    assert set(RECIPES[method]) <= set(offered.split())
