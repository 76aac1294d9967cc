"""iCaps as users meet it."""

import json

import numpy as np
import pytest
import torch
from support import SHAPES, refused, shapes, snapshot, write_classes

import partwise
from partwise.analysis.generation.generate import folder_names
from partwise.methods.icaps.recipes import defaults as recipes

IMAGES, LABELS = shapes(4, seed=7)


@pytest.fixture(scope="module")
def thumbnails(tmp_path_factory):
    """Class folders at the smallest size that iCaps picks by itself."""
    folder = tmp_path_factory.mktemp("thumbnails")
    write_classes(folder / "train", *shapes(24, side=16))
    write_classes(folder / "test", *shapes(3, seed=1, side=16))
    return folder


def test_a_contribution_is_a_concepts_share_of_the_two_lengths(icaps_model):
    model = partwise.load(icaps_model)
    why = model.explain(IMAGES[0])
    capsules = model.network.classifier(torch.from_numpy(IMAGES[:1, None]) / 255)[0].detach()
    own, rival = (capsules[model.classes.index(name)] for name in (why.label, why.against))
    for item in why.evidence:
        expected = own[item.id] ** 2 / own.norm() - rival[item.id] ** 2 / rival.norm()
        assert (item.kind, item.box) == ("concept", None)
        assert len(item.typical) == 2
        assert item.value == pytest.approx(own[item.id].item(), abs=1e-5)
        assert item.contribution == pytest.approx(expected.item(), abs=1e-5)
    reason = next(item for item in why.evidence if not item.is_like_rival)
    assert f"“{reason.name}”" in why.sentence
    assert "it would look like this" in why.to_html()


def test_prediction_runs_only_the_classifier(icaps_model):
    names = [name for name, _ in partwise.load(icaps_model).module.named_parameters()]
    assert all(".classifier." in name for name in names)


def test_the_report_has_each_part(icaps_model):
    page = (icaps_model / "report.html").read_text(encoding="utf-8")
    for title in (
        "Reconstructions",
        "Swaps",
        "Do the concepts differ",
        "Probes",
        "Mutual information",
        "Maps",
    ):
        assert f"<h3>{title}" in page
    concepts = page.split('id="concepts"')[1].split("</section>")[0]
    assert concepts.count('class="tiles grid') == partwise.load(icaps_model).info.components


def test_a_private_report_shows_no_image_and_warns_of_a_dead_residual(tmp_path):
    options = {"method": "icaps", "epochs": 8, "settings": {"encoder": False, "width": 2}}
    model = partwise.train(shapes(24), tmp_path / "m", private=True, **options)
    page = (tmp_path / "m/report.html").read_text(encoding="utf-8")
    assert "<h3>Swaps" not in page
    assert not (tmp_path / "m/examples").exists()
    assert "dead_residual" in {notice.kind for notice in model.info.caveats}
    assert page.count("kl_weight") > 1  # in the warning, as well as among the settings


def test_blurs_give_way_to_real_images(photos, tmp_path):
    options = {"method": "icaps", "epochs": 4, "settings": {"width": 1, "batch_size": 8}}
    model = partwise.train(photos, tmp_path / "m", **options)
    assert "failed_generator" in {notice.kind for notice in model.info.caveats}
    page = (tmp_path / "m/report.html").read_text(encoding="utf-8")
    assert "real training images" in page
    assert "<h3>Swaps" not in page
    assert "it would look like this" not in model.explain(IMAGES[0]).to_html()
    assert len(model.generate(1)) == len(SHAPES)


def test_the_papers_recipe_has_no_departure_and_trains():
    settings = {"classifier": "small", "width": 2, "batch_size": 8}
    options = {"recipe": "paper", "image_size": 16, "epochs": 4, "settings": settings}
    model = partwise.train(shapes(12), method="icaps", **options)
    assert model.evaluate((IMAGES, LABELS)).accuracy > 0.6
    assert recipes.AS_PUBLISHED.keys() <= model.info.settings.keys()


@pytest.mark.parametrize(
    ("options", "facts"),
    [
        ({"backbone": "facebook/dinov2-small", "recipe": "paper"}, ("`backbone`", "`recipe`")),
        ({"backbone": "none", "settings": {"depth": 6}}, ("`backbone`", "depth")),
        ({"recipe": "patches"}, ("'patches'", "paper")),
        ({"image_size": 4}, ("image_size", 8)),
        ({"settings": {"concepts": 0}}, ("concepts=0",)),
    ],
)
def test_refusals(options, facts):
    with refused("bad_setting", *facts):
        partwise.train(shapes(4), method="icaps", **options)


def test_generated_folders_can_be_trained_on(run, icaps_model, tmp_path):
    lines = run("generate", icaps_model, "--out", tmp_path / "a", "--count", 3, "--json").stdout
    assert [json.loads(line)["label"] for line in lines.splitlines()] == sorted(SHAPES * 3)
    assert partwise.check(tmp_path / "a").classes == dict.fromkeys(SHAPES, 3)
    run("generate", icaps_model, "--out", tmp_path / "b", "--count", 3)
    assert snapshot(tmp_path / "a") == snapshot(tmp_path / "b")
    with refused("destination", tmp_path / "a"):
        run("generate", icaps_model, "--out", tmp_path / "a")


def test_chosen_and_swapped_concepts(icaps_model):
    model = partwise.load(icaps_model)
    assert {one.concepts[1] for one in model.generate(2, concepts={1: 0.5})} == {0.5}
    (swapped,) = model.generate(1, concepts_from=IMAGES[0], style_from=IMAGES[-1])
    codes = model.network.encode(torch.from_numpy(IMAGES[[0, -1], None]) / 255)
    expected = model.network.draw(codes.concepts[:1], codes.residuals[1:])[0, 0].detach() * 255
    assert np.abs(np.array(swapped.image) - expected.numpy()).max() < 0.6
    assert swapped.label == model.predict(IMAGES[0])[0].label


@pytest.mark.parametrize(
    ("options", "kind", "fact"),
    [
        (("--concept", "9=0"), "unknown_part", "'9'"),
        (("--concept", "0=nan"), "bad_setting", "-1"),
        (("--concept", "0=high"), "bad_setting", "'high'"),
        (("--class", "dog"), "unknown_class", "'dog'"),
        (("--count", 0), "bad_setting", "count"),
    ],
)
def test_generate_refuses_and_writes_nothing(run, icaps_model, tmp_path, options, kind, fact):
    with refused(kind, fact):
        run("generate", icaps_model, "--out", tmp_path / "a", *options)
    assert not list(tmp_path.iterdir())


def test_only_icaps_generates(scratch_model):
    with refused("wrong_method", "method='icaps'"):
        partwise.load(scratch_model).generate()


def test_class_names_stay_inside_the_folder_and_apart():
    names = folder_names(["../up", "a/b", "A:b", "nul", "größe"])
    assert list(names.values()) == ["-.-up", "a-b", "A-b-2", "-nul", "größe"]


def test_reproduce_sets_quoted_figures_apart(run, thumbnails):
    options = ("--data", thumbnails, "--epochs", 3, "--set", "width=2", "--set", "batch_size=12")
    printed = run("reproduce", "icaps-mnist", *options).stdout
    assert "Quoted: Table 2, label from r of LORD" in printed
    assert "Baseline: the capsule classifier alone" in printed
    assert "not comparable with FID" in printed


def test_the_factors_need_no_data_and_reach_the_report(run, monkeypatch, tmp_path):
    monkeypatch.setattr("partwise.reproduce.catalogue.SPLITS", {"train": 100, "test": 40})
    options = ("--epochs", 6, "--set", "width=2", "--set", "batch_size=10", "--no-baseline")
    printed = run("reproduce", "icaps-factors", *options, "--out", tmp_path / "m").stdout
    assert "beard: best rank correlation" in printed
    assert "<td>beard</td>" in (tmp_path / "m/report.html").read_text(encoding="utf-8")
    with refused("bad_setting", "icaps-factors", "--data"):
        run("reproduce", "icaps-factors", "--data", ".")


def test_parity_keeps_the_digit_as_a_column(run, thumbnails, tmp_path):
    images, names = shapes(12, side=16)
    digits = np.unique(names, return_inverse=True)[1]
    np.savez(tmp_path / "d.npz", x_train=images, y_train=digits, x_test=255 - images, y_test=digits)
    options = (
        "--epochs",
        6,
        "--set",
        "width=2",
        "--set",
        "batch_size=6",
        "--no-baseline",
        "--json",
    )
    printed = run("reproduce", "icaps-parity", "--data", tmp_path / "d.npz", *options).stdout
    (column,) = (measures := json.loads(printed)["measures"])["columns"]
    assert (column["name"], len(column["correlations"])) == ("digit", measures["concepts"])
    with refused("no_images", thumbnails, "'ring'"):
        run("reproduce", "icaps-parity", "--data", thumbnails)


def test_the_ablation_trains_each_variant(run, thumbnails, monkeypatch):
    monkeypatch.setattr(
        "partwise.methods.icaps.diagnostics.diagnose", lambda *_: ([], [])
    )  # It is slow.
    options = ("--data", thumbnails, "--epochs", 4, "--set", "width=2", "--set", "batch_size=8")
    options += ("--set", "classifier_first=0.75")  # Steps that also draw cost the most.
    printed = json.loads(run("reproduce", "icaps-ablation", *options, "--json").stdout)
    variants = {one["name"]: one["measures"] for one in printed["variants"]}
    assert len({json.dumps(one) for one in variants.values()}) == 10
    assert variants["no E"]["live_dimensions"] == 0
