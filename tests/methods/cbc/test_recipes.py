"""Whatever trains also saves, predicts and explains exactly; the rest is refused with a reason."""

from collections import Counter

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import refused, scores, shapes

import partwise
from partwise.cbc import Reasoning
from partwise.core.method import DataProfile, RecipeOptions
from partwise.methods.cbc.recipes import defaults as recipes
from partwise.methods.cbc.recipes.paper import PAPER_RECIPES
from partwise.methods.cbc.training.starts import start_reasoning

DATA = shapes(10)
UNSEEN = shapes(1, seed=1)[0]
PATCHES = "extractor=two-layer component_size=7 component_start=samples"


def parsed(text):
    return dict(pair.split("=") for pair in text.split())


def assert_whole(model, folder):
    model.save(folder / "model", force=True)
    loaded = partwise.load(folder / "model")
    assert (scores(loaded, UNSEEN[0]) == scores(model, UNSEEN[0])).all()
    for against in loaded.classes:
        explanation = loaded.explain(UNSEEN[1], against=against)
        total = sum(item.contribution for item in explanation.evidence)
        assert total == pytest.approx(explanation.margin, abs=1e-5)
    assert explanation.sentence in explanation.to_html()


@pytest.mark.parametrize(
    "changes",
    [
        "component_start=noise reasoning_start=random loss=margin components=5",
        "components=2 loss=elu",
        "component_start=samples train_components=false loss=squared-error",
        "component_space=feature components_per_class=2 stacks=2",
        "detection=squared-cosine activation=relu unit_filters=false batch_norm=true",
        "detection=distance gradient_stop=false standardize=true flip=true",
        "detection=squared-distance extractor=identity",
        "extractor=traffic-signs loss=margin margins=0.1,0.3 warmup=0.3 schedule=plateau",
        f"{PATCHES} pooling=global components=9",
        f"{PATCHES} pooling=3 pixel_probabilities=true stacks=2",
        f"{PATCHES} pooling=3 reasoning_size=5 component_space=feature",
        "components=9 priors=true prune_below=0.99 max_per_class=2 folds=2",
    ],
)
def test_from_scratch(changes, tmp_path):
    assert_whole(partwise.train(DATA, epochs=8, settings=parsed(changes)), tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        "whiten=false detection=cosine",
        "component_size=28 patch_dropout=0 component_start=centres reasoning_start=biased",
        "pooling=2 patch_dropout=0 pixel_probabilities=true detection=distance "
        "component_start=samples",
    ],
)
def test_on_a_backbone(changes, backbone, tmp_path):
    chosen = parsed(changes) | {"folds": 1}
    model = partwise.train(DATA, backbone=backbone, image_size=56, epochs=4, settings=chosen)
    assert_whole(model, tmp_path)


CHOICES = {
    "extractor": ["two-layer", "identity", "four-layer"],
    "component_size": ["full", 7, 16],
    "component_space": ["input", "feature"],
    "component_start": ["noise", "means", "samples", "centres", "contrast"],
    "components": [1, 2, 4],
    "detection": ["cosine", "sigmoid-cosine", "distance"],
    "pooling": [1, 2, "global"],
    "reasoning_size": ["full", 1, 2],
    "reasoning_start": ["random", "identity", "biased"],
    "stacks": [1, 2],
    "priors": [True, False],
    "max_per_class": [1],
}


def test_any_combination_is_whole_or_refused(tmp_path):
    endings = Counter()

    @settings(max_examples=30)
    @given(st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in CHOICES.items()}))
    def attempt(chosen):
        try:
            model = partwise.train(DATA, epochs=3, settings=chosen | {"batch_size": 8})
        except partwise.PartwiseError as error:
            endings[error.kind] += 1
        else:
            assert_whole(model, tmp_path)
            endings["whole"] += 1

    attempt()
    assert endings.keys() <= {"whole", "bad_setting", "diverged"}
    assert endings["whole"] > 2 * endings["diverged"]


@pytest.mark.parametrize(
    ("changes", "facts"),
    [
        ("pixel_probabilities=true", ("pixel_probabilities",)),
        ("component_size=7", ("component_size", 16, "7x7")),
        ("component_size=40", ("component_size=40", "28x28")),
        ("pooling=2", ("1x1",)),
        ("prune_below=0.5", ("prune_below", "priors=true")),
        ("whiten=true", ("whiten", "backbone")),
        ("component_start=noise train_components=false", ("noise", "component_start")),
        ("margins=0.2", ("margins", "loss=margin")),
        ("extractor=identity width=2", ("width", "extractor")),
        ("stack=2", ("'stack'", "stacks")),
        ("stacks=0", ("stacks=0", 1)),
        ("learning_rate=nan", ("learning_rate=nan",)),
    ],
)
def test_nonsense_is_refused_with_the_reason(changes, facts):
    with refused("bad_setting", *facts):
        partwise.train(DATA, settings=parsed(changes))


def test_the_users_own_components_stay_as_given(tmp_path):
    for index, image in enumerate(UNSEEN):
        Image.fromarray(image).save(tmp_path / f"{index}.png")
    chosen = {"component_files": tmp_path, "train_components": False}
    components = partwise.train(DATA, epochs=4, settings=chosen).network.components.values
    torch.testing.assert_close(components[:, 0], torch.from_numpy(UNSEEN) / 255)


def test_pruning_by_priors_removes_components_and_keeps_their_ids():
    chosen = {"components": 12, "priors": True, "prune_below": 0.99}
    model = partwise.train(DATA, epochs=8, settings=chosen)
    ids = {item.id for one in model.explain_each(list(UNSEEN)) for item in one.evidence}
    assert model.info.components < 12
    assert max(ids) >= model.info.components


@pytest.mark.parametrize(
    ("side", "backbone", "expected"),
    [(28, None, "scratch"), (64, None, "scratch"), (65, None, "patches"), (900, "none", "scratch")],
)
def test_the_recipe_follows_the_image_size(side, backbone, expected):
    recipe = recipes.choose(
        DataProfile(500, 3, side, side, 3), RecipeOptions(None, backbone, None, {})
    )
    assert recipe.name == expected


@pytest.mark.parametrize("name", PAPER_RECIPES)
def test_each_paper_recipe_is_consistent(name):
    assert (
        recipes.choose(DataProfile(500, 10, 32, 32, 3), RecipeOptions(name, None, None, {})).name
        == name
    )


@pytest.mark.parametrize("classes", [3, 50])
def test_the_imagenet_margin_is_within_reach_of_its_start(classes):
    profile = DataProfile(500, classes, 224, 224, 3)
    recipe = recipes.choose(profile, RecipeOptions("cbc-imagenet", None, None, {}))
    reasoning, owners = Reasoning(classes, 5 * classes), torch.arange(5 * classes) // 5
    with torch.no_grad():
        start_reasoning(reasoning, recipe, owners)
        best, second = reasoning((owners == 0).float()[None])[0].topk(2).values
    assert 4 * recipe.margins[0] < best - second < 4 / classes


def test_mixed_precision_is_only_on_request(monkeypatch):
    def components(precision, **settings):
        monkeypatch.setenv("PARTWISE_PRECISION", precision)
        model = partwise.train(DATA, epochs=4, settings={"width": 0.25, **settings}, report=False)
        return model.network.components.values

    plain = components("float32")
    assert torch.equal(components("bfloat16"), plain)
    assert not torch.equal(components("bfloat16", mixed_precision=True), plain)
