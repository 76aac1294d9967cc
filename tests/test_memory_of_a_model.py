"""What a model was told once holds in every later command: its targets, data and warnings."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image
from support import assert_mentions, plates, refused, shapes, snapshot, write_classes

import partwise
from partwise.decision.targets import Targets
from partwise.model import bundle_of

QUICK = {"epochs": 2, "report": False, "settings": {"width": 0.1}}


def kinds(model):
    return [notice.kind for notice in model.info.caveats]


def checks(model, data):
    return {check.name: check for check in model.audit(data).checks}


def targets(model):
    return bundle_of(model).decision.targets


@pytest.fixture(scope="module")
def careful(photos):
    return partwise.train(photos, positive="ring", min_recall=0.9, **QUICK)


def test_a_new_reject_rate_keeps_the_promised_recall(careful, photos):
    edited = careful.edit(reject_rate=0.1)
    assert targets(edited) == Targets(reject_rate=0.1, positive="ring", min_recall=0.9)
    assert "min_recall" in checks(edited, photos)
    assert "90.0% of “ring” is found" in edited.edits[-1].changes[0]
    assert targets(partwise.train(photos, from_model=edited)) == targets(edited)


def test_a_promise_goes_only_when_it_is_dropped(careful, photos):
    assert "min_recall" not in checks(careful.edit(min_recall=0), photos)


@pytest.fixture(scope="module")
def table(once):
    """`second` splits the shapes in another way than `label`. Six images show one patient."""

    def write(folder):
        folder.mkdir()
        rows = ["path,label,second,split"]
        for split, each, seed in (("train", 24, 0), ("test", 12, 1)):
            for index, (image, label) in enumerate(zip(*shapes(each, seed=seed), strict=True)):
                Image.fromarray(image).save(
                    folder / (name := f"p{seed}{index // 6:02}_{index}.png")
                )
                rows.append(f"{name},{label},{'round' if label == 'ring' else 'straight'},{split}")
        (folder / "t.csv").write_text("\n".join(rows))

    return once("two-columns", write) / "t.csv"


@pytest.fixture(scope="module")
def second(once, table):
    options = partwise.TableOptions(label_column="second", group_pattern=r"^(p\d+)_")
    quick = {"epochs": 6, "settings": {"width": 0.25}}
    return once("second", lambda out: partwise.train(table, out, table=options, **quick))


@pytest.mark.usefixtures("convert_once")
def test_every_command_reads_the_table_as_training_did(second, table, run, tmp_path):
    metrics = json.loads(run("evaluate", second, table, "--json").stdout)
    assert metrics["classes"] == ["round", "straight"]
    assert len(metrics["per_group"]) == 6
    model = partwise.load(second)
    assert tuple(metrics["accuracy_interval"]) == model.info.accuracy_interval
    assert {item.label for item in model.review(limit=72).items} == {"round", "straight"}
    for later in (model.edit(reject_rate=0.1), partwise.train(table, from_model=model)):
        assert later.classes == model.classes
        assert len(later.evaluate(table).per_group) == 6
        # Six patients can't rule out 50%, where 36 separate images would.
        assert later.info.accuracy_interval[0] < 0.7
    done = model.export(tmp_path / "m.onnx", input_size=28, int8=True)
    assert done.accuracy == model.info.accuracy
    assert len(partwise.load(tmp_path / "m.onnx").evaluate(table).per_group) == 6


def test_moved_data_are_read_as_they_were(second, table, tmp_path):
    moved = shutil.copytree(table.parent, tmp_path / "moved") / "t.csv"
    edited = partwise.load(second).edit(reject_rate=0.1, data=moved)
    assert (edited.info.data, len(edited.evaluate(moved).per_group)) == (str(moved), 6)


def test_other_data_are_read_without_the_options_that_dont_fit(second, tmp_path, logged):
    write_classes(tmp_path, shapes(2)[0][:2], ["straight"] * 2)
    (tmp_path / "t.csv").write_text("path,label\nstraight/0.png,straight\nstraight/1.png,straight")
    metrics = partwise.load(second).evaluate(tmp_path / "t.csv")
    assert (metrics.images, metrics.per_group) == (2, {})
    assert_mentions(logged.text, "`label_column='second'`", "`group_pattern=")


def test_a_saved_option_can_be_unset(second, table, run):
    printed = run("evaluate", second, table, "--group-pattern", "", "--json").stdout
    assert json.loads(printed)["per_group"] == {}


def test_a_private_model_keeps_its_options_and_no_path(table, tmp_path):
    options = partwise.TableOptions(label_column="second", images=table.parent)
    model = partwise.train(table, tmp_path / "m", test=table, table=options, private=True, **QUICK)
    assert table.parent.name not in (tmp_path / "m/config.json").read_text()
    assert model.evaluate(table).classes == ("round", "straight")


def test_the_test_images_are_remembered(photos, tmp_path, logged):
    test = shutil.copytree(photos / "test", tmp_path / "held")
    model = partwise.train(photos / "train", test=test, **QUICK)
    assert model.evaluate(photos / "train").images == 24
    assert model.edit(reject_rate=0.1).info.scored_on == "test"
    shutil.rmtree(test)
    assert model.edit(reject_rate=0.1).info.scored_on == "validation"
    assert str(test) in logged.text


def test_a_leak_outlasts_edits_and_further_training(patch_model, photos, tmp_path):
    data = shutil.copytree(photos, tmp_path / "data")
    for image in sorted((data / "train/ring").iterdir())[:2]:  # The parent has trained on these.
        image.rename(data / "test/ring" / f"old-{image.name}")
    leaky = partwise.train(data, from_model=patch_model)
    for model in (leaky, leaky.edit(reject_rate=0.1), partwise.train(data, from_model=leaky)):
        assert kinds(model).count("leak") == 1
        assert checks(model, data)["unseen"].verdict != "pass"


@pytest.mark.usefixtures("convert_once")  # Its network is that of `scratch_model`.
def test_eight_bits_are_checked_under_the_corrected_labels(photos, tmp_path):
    swapped = {str(path): "bar" for path in (photos / "test/ring").iterdir()}
    model = partwise.train(photos, corrections=swapped, epochs=6, settings={"width": 0.25})
    done = model.export(tmp_path / "m.onnx", int8=True)
    assert done.accuracy == model.info.accuracy < 0.7


@pytest.mark.usefixtures("convert_once")
def test_a_flat_folder_of_good_parts_is_read_again(backbone, tmp_path):
    write_classes(tmp_path, [pixels for pixels, _ in plates(12)], ["line 4"] * 12)
    model = partwise.train(tmp_path / "line 4", normal="fine", backbone=backbone, image_size=56)
    assert model.export(tmp_path / "m.onnx", input_size=70, int8=True).scored_images == 12


def test_going_on_refuses_another_method(icaps_model, photos, run, tmp_path):
    options = ("--from", icaps_model, "--method", "cbc", "--out", tmp_path / "m")
    with refused("bad_setting", "--from", "--method"):
        run("train", photos, *options)


def test_intervals_say_when_only_the_training_images_have_groups(photos, tmp_path, logged):
    data = shutil.copytree(photos, tmp_path / "data")
    paths = [path.relative_to(data) for path in sorted(data.glob("train/*/*"))]
    rows = (f"{path.as_posix()},{path.parent.name},{n // 3}\n" for n, path in enumerate(paths))
    (data / "train.csv").write_text("path,label,group\n" + "".join(rows))
    model = partwise.train(data, **QUICK)
    assert "ungrouped_tests" in kinds(model)
    logged.clear()
    model.evaluate(photos / "test")
    (warning,) = (x.getMessage() for x in logged.records if x.levelname == "WARNING")
    assert_mentions(warning, 24, "group")


def test_a_healthy_class_is_normal_for_the_audit_as_for_tiles(backbone, tmp_path):
    for split, seed in (("train", 0), ("test", 1)):
        for name, fault in (("healthy", None), ("rust", "rust")):
            images = [pixels for pixels, _ in plates(12, fault, seed=seed)]
            write_classes(tmp_path / split, images, [name] * 12)
    model = partwise.train(tmp_path, backbone=backbone, image_size=112, epochs=4)
    assert model.predict(tmp_path / "test/rust/0.png", tile=28)[0].bad_classes == ("rust",)
    assert checks(model, tmp_path)["faithfulness"].verdict == "pass"


def write_table(folder, images, labels, encoding="utf-8"):
    """Its images are in `folder`, and `other` has each one's label wrong."""
    folder.mkdir()
    rows = ["path,label,other"]
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        Image.fromarray(image).save(folder / f"{index}.png")
        rows.append(f"{index}.png,{label},{labels[index - len(labels) // 3]}")
    (folder / "t.csv").write_text("\n".join(rows), encoding)
    return folder / "t.csv"


def test_a_given_option_reaches_the_remembered_test_images(run, tmp_path, monkeypatch):
    train, test = (write_table(tmp_path / str(seed), *shapes(12, seed=seed)) for seed in (0, 1))
    model = partwise.train(train, test=test, epochs=6, settings={"width": 0.25})
    other = partwise.TableOptions(label_column="other")
    assert model.evaluate(train, table=other).accuracy <= 1 - model.evaluate(train).accuracy < 0.5
    model.save(tmp_path / "m")
    monkeypatch.chdir(tmp_path)
    printed = run("edit", "m", "--reject-rate", 0.1, "--test", "", "--out", "n", "--json").stdout
    assert json.loads(printed)["scored_on"] == "validation"


def test_another_batchs_table_names_the_images_beside_it(tmp_path):
    first, second = (write_table(tmp_path / str(seed), *shapes(6, seed=seed)) for seed in (0, 1))
    (tmp_path / "tables").mkdir()
    apart = first.rename(tmp_path / "tables/t.csv")
    model = partwise.train(apart, table=partwise.TableOptions(images=first.parent), **QUICK)
    items = partwise.train(second, from_model=model).review(limit=18).items
    assert {Path(item.path).parent for item in items} == {second.parent}


def test_a_remembered_code_page_leaves_unicode_corrections_alone(tmp_path):
    images, labels = shapes(6)
    names = [{"bar": "штрих", "cross": "крест", "ring": "кольцо"}[label] for label in labels]
    table = write_table(tmp_path / "data", images, names, "cp1251")
    model = partwise.train(table, table=partwise.TableOptions(encoding="cp1251"), **QUICK)
    (fixes := tmp_path / "fixes.csv").write_text("path,label\n0.png,крест", "utf-8-sig")
    assert partwise.train(table, from_model=model, corrections=fixes).classes == model.classes


def test_a_private_model_inherits_a_leak_without_its_files_names(photos, tmp_path):
    data = shutil.copytree(photos, tmp_path / "data")
    shutil.copy(data / "train/bar/0.png", data / "test/bar/patient-name.png")
    parent = partwise.train(data, **QUICK)
    assert any("patient-name" in notice.message for notice in parent.info.caveats)
    (data / "test/bar/patient-name.png").unlink()
    child = partwise.train(data, tmp_path / "m", from_model=parent, private=True)
    assert "leak" in kinds(child)
    assert not [name for name, file in snapshot(tmp_path / "m").items() if b"patient-name" in file]


def test_what_an_earlier_run_could_not_keep_stops_being_a_concern(scratch_model):
    def severities(model):
        return {notice.severity for notice in model.info.caveats if notice.kind == "not_kept"}

    images, labels = shapes(24)
    fewer = images[:48], labels[:48]
    first = partwise.train(fewer, from_model=scratch_model)
    assert severities(first.edit(reject_rate=0.1, data=fewer)) == severities(first) == {"warning"}
    assert severities(partwise.train(fewer, from_model=first)) == {"minor"}


def test_evaluating_on_training_images_warns(scratch_model, photos, logged):
    model = partwise.load(scratch_model)
    model.evaluate(photos)
    assert "WARNING" not in logged.text
    model.evaluate(photos / "train")
    (warning,) = (x.getMessage() for x in logged.records if x.levelname == "WARNING")
    assert f" {model.info.training_images} " in warning
