"""The workbench, in a real browser. Its server is a thread, so a test can hold an edit up."""

import re
import shutil
import socket
import threading

import numpy as np
import pytest
import uvicorn
from PIL import Image
from playwright.sync_api import expect
from support import SHAPES, faulty_plates, shapes, write_classes

import partwise
from partwise.analysis.review.tables import read_corrections
from partwise.apps.server.guards import Access
from partwise.apps.server.routes import create_app
from partwise.apps.server.workbench import Workbench
from partwise.core.console import progress
from partwise.model import bundle_of
from partwise.training.naming.suggestions import Suggestions

expect.set_options(timeout=60_000)


class Server:
    def __init__(self, folder, **options):
        self.folder, self.options, self.port = folder, options, 0

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/"
        app = create_app(Workbench(self.folder, **self.options), Access())
        self.server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        self.thread = threading.Thread(target=self.server.run, args=([listener],))
        self.thread.start()

    def stop(self):
        self.server.should_exit = True
        self.thread.join()


@pytest.fixture(scope="module")
def context(browser):
    context = browser.new_context()
    context.set_default_timeout(60_000)
    return context


@pytest.fixture
def open_workbench(context, scratch_model, tmp_path):
    """Opens a copy of a model's workbench. No script may fail, and no request leave the server."""
    page, failures, requests, servers = context.new_page(), [], [], []
    page.on("pageerror", lambda error: failures.append(error))
    page.on("request", lambda request: requests.append(request.url))

    def start(model=scratch_model, tab="parts", **options):
        page.server = Server(shutil.copytree(model, tmp_path / "model"), **options)
        page.server.start()
        servers.append(page.server)
        page.goto(f"{page.server.url}#tab={tab}")
        expect(page.locator("#title")).to_have_text("model")
        return page

    yield start
    page.close()
    servers[0].stop()
    assert not failures
    assert all(url.startswith((servers[0].url, "data:", "blob:")) for url in requests)


@pytest.fixture
def gate(monkeypatch):
    """Edits wait at it, reporting progress, until it is set."""
    gate, edit = threading.Event(), partwise.Model.edit

    def held_up(*arguments, **options):
        with progress("Waiting", 1) as advance:
            while not gate.wait(0.02):
                advance(0)
        return edit(*arguments, **options)

    monkeypatch.setattr(partwise.Model, "edit", held_up)
    yield gate
    gate.set()


def control(page, label):
    return page.get_by_label(label, exact=True).locator("visible=true")


def rename(page, part, name):
    control(page, f"Name of #{part}").fill(name)
    expect(page.locator("#pending")).to_contain_text(name)


def apply(page):
    steps = page.locator("#applied li").count()
    page.click("#apply")
    expect(page.locator("#applied li")).to_have_count(steps + 1)


def saved(page):
    page.click("#save")
    expect(page.locator("#saved")).to_contain_text("model-edited")
    return partwise.load(page.server.folder.with_name("model-edited"))


def names(model):
    return {part.id: part.name for part in bundle_of(model).config.parts}


def test_an_edit_can_be_cancelled_or_withdrawn_and_what_is_staged_meanwhile_stays(
    open_workbench, gate
):
    page = open_workbench()
    rename(page, 0, "<b>stem</b>")
    control(page, "Ban #1").click()
    page.click("#apply")
    page.click("#cancel")
    expect(page.locator("#notice")).to_contain_text("Cancelled")
    expect(page.locator("#apply")).to_be_focused()

    page.click("#apply")
    expect(page.locator("#step")).to_have_text("Waiting")
    page.get_by_label("Withdraw: Ban #1").click()
    expect(page.locator("#notice")).to_contain_text("you withdrew")

    page.click("#apply")
    expect(page.locator("#pending")).to_contain_text("being applied")
    rename(page, 2, "later")
    gate.set()
    expect(page.locator("#applied li b")).to_have_text(["Name #0 “<b>stem</b>”"])
    expect(page.locator("#pending li span")).to_have_text(["Name #2 “later”"])
    expect(control(page, "Name of #1")).to_be_visible()
    expect(control(page, "Name of #2")).to_be_focused()


def test_a_reload_keeps_changes_and_errors_and_discard_asks_and_clears_all(open_workbench):
    page = open_workbench()
    rename(page, 0, "ring")
    page.fill("#keep", "2")
    page.check("#merge")
    page.click("#apply")
    expect(page.locator("#notice")).to_contain_text("already names a class")
    page.reload()
    expect(page.locator("#notice")).to_contain_text("already names a class")
    listed = ["Name #0 “ring”", "Keep 2 components", "Merge duplicates"]
    expect(page.locator("#pending li span")).to_have_text(listed)
    expect(control(page, "Name of #0")).to_have_value("ring")

    page.click("#discard")
    page.click("text=Go back")
    expect(page.locator("#pending li span")).to_have_text(listed)
    page.click("#discard")
    page.click("#confirm")
    expect(page.locator("#keep")).to_have_value("")
    expect(page.locator("#merge")).not_to_be_checked()
    rename(page, 0, "stem")
    apply(page)
    assert saved(page).info.components == 3


def test_one_step_is_undone_alone(open_workbench, scratch_model):
    page = open_workbench()
    for part, name in enumerate(("first", "second", "third")):
        rename(page, part, name)
        apply(page)
    page.get_by_label("Undo: Name #1").click()
    expect(page.locator("#applied li b")).to_have_text(["Name #0 “first”", "Name #2 “third”"])
    assert names(saved(page)) == names(partwise.load(scratch_model)) | {0: "first", 2: "third"}


def test_save_writes_the_draft_that_is_shown_and_warns_of_what_it_leaves_out(open_workbench):
    page = open_workbench()
    rename(page, 0, "mine")
    apply(page)
    polls = re.compile(r"state\?known=\w")
    page.route(polls, lambda route: route.fulfill(status=204))  # As if the tab were asleep
    page.wait_for_event("request", lambda request: polls.search(request.url))
    other_tab = page.request.post(
        f"{page.server.url}workbench/apply", data={"names": {1: "theirs"}}
    )
    assert other_tab.ok
    while page.request.get(f"{page.server.url}workbench/job").json()["running"]:
        pass
    expect(page.locator("#applied")).not_to_contain_text("theirs")
    page.click("#save")
    expect(page.locator("#problem")).to_contain_text("another tab")
    expect(page.locator("#applied")).to_contain_text("theirs")
    assert not page.server.folder.with_name("model-edited").exists()

    rename(page, 2, "unapplied")
    page.click("#save")
    expect(page.locator("#question")).to_contain_text("1 change not yet applied")
    page.click("#confirm")
    expect(page.locator("#saved")).to_contain_text("model-edited")
    kept = names(partwise.load(page.server.folder.with_name("model-edited")))
    assert (kept[0], kept[1]) == ("mine", "theirs")
    assert kept[2] != "unapplied"
    assert not partwise.load(page.server.folder).edits


def test_names_and_the_verdict_outlast_a_ban_and_pruning(open_workbench, patch_model):
    old = names(partwise.load(patch_model))
    banned, *_, named = old
    page = open_workbench(patch_model)
    rename(page, named, "mine")
    apply(page)
    control(page, f"Ban #{banned}").click()
    apply(page)
    fields = page.locator("#parts input")
    assert old[banned] not in fields.evaluate_all("all => all.map(field => field.value)")
    page.fill("#keep", "3")
    apply(page)
    expect(fields).to_have_count(3)
    expect(control(page, f"Name of #{named}")).to_have_value("mine")
    expect(page.locator("#applied")).to_contain_text(f"The ban of #{banned} ")


def test_a_hold_is_shown_and_changes_no_other_class_and_a_removal_has_a_verdict(open_workbench):
    page = open_workbench(tab="classes")
    reasons = page.locator("#reasons small")
    of_bar = reasons.all_inner_texts()
    page.select_option("#class", "ring")
    control(page, "Hold #0").select_option("absent")
    apply(page)
    expect(page.locator("#applied")).to_contain_text("On the same 24 test images")
    expect(page.locator("#reasons .held")).to_have_text(["Held absent for ring"])
    expect(control(page, "Hold #0")).to_have_value("absent")
    expect(reasons.filter(has_text="Must be absent")).not_to_have_count(0)
    page.select_option("#class", "bar")
    expect(reasons).to_have_text(of_bar)

    control(page, "Ban #1").click()
    apply(page)
    expect(page.locator("#applied")).to_contain_text("The ban of #1 is untested")


def test_the_last_upload_wins_and_shows_that_it_is_loading(open_workbench, photos, tmp_path):
    Image.fromarray(shapes(1)[0][0]).resize((40, 160)).save(tall := tmp_path / "tall.png")
    page, delayed = open_workbench(tab="image"), []
    page.route("**/upright", lambda route: delayed.append(route), times=1)
    page.set_input_files("#file", next((photos / "test/ring").iterdir()))
    expect(page.locator("#loading")).to_contain_text("Reading")
    while not delayed:
        page.wait_for_timeout(10)
    page.set_input_files("#file", tall)
    expect(page.locator("#opened")).to_have_text("tall.png")
    with page.expect_request_finished(lambda request: request.url.endswith("upright")):
        delayed[0].continue_()
    page.click("#drawing summary")
    expect(page.locator("#loading")).to_be_hidden()
    expect(page.locator("#explanations h2")).to_contain_text("bar")
    expect(page.locator("#upright")).to_have_js_property("naturalHeight", 160)
    canvas = page.locator("#canvas").bounding_box()
    assert canvas["width"] >= 300
    assert canvas["height"] == pytest.approx(4 * canvas["width"], abs=1)


def test_the_decision_and_each_defect_are_shown(open_workbench, inspection_model, good_parts):
    page, rusty = open_workbench(inspection_model, tab="image"), good_parts / "test/rust/0.png"
    page.set_input_files("#file", rusty)
    expect(page.locator(".defects caption")).to_contain_text("Fails")
    outlines = page.locator(".subject .zoom .defect")
    expect(outlines).to_have_count(len(partwise.load(inspection_model).predict([rusty])[0].defects))
    expect(outlines.first).to_be_visible()
    page.set_input_files("#file", good_parts / "test/good/0.png")
    expect(page.locator(".decision")).to_contain_text("Passes")
    expect(outlines).to_have_count(0)


def test_a_region_is_drawn_seen_applied_and_cleared(open_workbench, inspection_model, good_parts):
    page = open_workbench(inspection_model, tab="image")
    page.set_input_files("#file", good_parts / "test/rust/0.png")
    page.click("#drawing summary")

    def draw(button, *box):
        for side, value in zip(("Left", "Top", "Right", "Bottom"), box, strict=True):
            control(page, side).fill(str(value))
        page.click(button)

    draw("#exclude", 0, 0, 56, 56)
    expect(page.locator("#problem")).to_contain_text("nothing of the image")
    page.select_option("#shape", "ellipse")
    draw("#only", 0, 0, 56, 56)
    page.select_option("#shape", "box")
    draw("#exclude", 0, 0, 28, 56)
    draw("#include", 0, 0, 14, 14)
    expect(page.locator("#pending")).to_contain_text("a region of 45%")
    page.server.stop()
    page.server.start()
    page.reload()
    page.set_input_files("#file", good_parts / "test/rust/0.png")
    page.click("#drawing summary")
    apply(page)
    expect(page.locator("#region")).to_have_text("The model ignores what is hatched.")
    expect(page.locator("#outside")).to_be_visible()
    mask = bundle_of(saved(page)).config.preprocessing.roi.mask
    assert mask[[0, 0, 28, 28], [0, 55, 20, 55]].tolist() == [True, False, False, True]
    page.click("#clear")
    expect(page.locator("#outside")).to_be_hidden()
    apply(page)
    expect(page.locator("#applied")).to_contain_text("Look at the whole image")
    expect(page.locator("#clear")).to_be_disabled()


def test_a_box_by_pointer_or_keyboard_and_the_focus_stays_on_a_phone(open_workbench, photos):
    page = open_workbench(tab="image")
    page.set_input_files("#file", next((photos / "test/ring").iterdir()))
    page.click("#drawing summary")
    side = page.locator("#canvas").bounding_box()["width"]
    start, end = ({"x": side * share, "y": side * share} for share in (0.25, 0.5))
    page.drag_and_drop("#canvas", "#canvas", source_position=start, target_position=end)
    page.click("#add")
    expect(page.locator("#pending")).to_contain_text("“ring”, from 7,7,14,14")
    for key in ("ArrowRight", "Shift+ArrowDown"):
        page.press("#canvas", key)
    page.press("#add", "Enter")
    expect(page.locator("#pending")).to_contain_text("from 8,7,15,15")
    page.get_by_label("Withdraw").first.press("Enter")
    expect(page.locator("#pending li")).to_have_count(1)
    expect(page.get_by_label("Withdraw")).to_be_focused()

    page.set_viewport_size({"width": 390, "height": 700})
    page.evaluate("scrollTo(0, 0)")
    expect(page.locator("#apply")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.press("#apply", "Enter")
    expect(page.locator("#explanations")).to_contain_text("After")
    expect(page.locator("#apply")).to_be_focused()


def test_the_page_and_its_work_outlast_a_restart(open_workbench, gate):
    page = open_workbench()
    gate.set()
    rename(page, 0, "applied")
    apply(page)
    gate.clear()
    rename(page, 1, "running")
    page.click("#apply")
    expect(page.locator("#step")).to_have_text("Waiting")
    page.server.stop()
    expect(page.locator("#offline")).to_be_visible()
    page.server.start()
    expect(page.locator("#applied")).to_contain_text("before the server restarted")
    expect(page.locator("#offline")).to_be_hidden()
    expect(page.locator("#working")).to_be_hidden()
    gate.set()
    apply(page)
    assert list(names(saved(page)).values())[:2] == ["applied", "running"]


def test_a_slider_shows_its_value_redraws_the_image_and_resets(open_workbench, icaps_model, photos):
    page = open_workbench(icaps_model, tab="image")
    page.set_input_files("#file", image := next((photos / "test/ring").iterdir()))
    concept = next(
        item for item in partwise.load(icaps_model).explain(image).evidence if item.id == 0
    )
    redrawn, value = page.locator("#redrawn"), page.locator("#sliders .number").first
    expect(value).to_have_text(shown := f"{concept.value:.2f}".replace("-", "−"))
    expect(redrawn).to_have_js_property("naturalWidth", 28)
    before, source = redrawn.screenshot(), redrawn.get_attribute("src")
    slider = page.locator("#sliders input").first
    slider.press("End" if concept.value < float(slider.get_attribute("max")) - 0.01 else "Home")
    expect(value).not_to_have_text(shown)
    expect(redrawn).not_to_have_attribute("src", source)
    assert redrawn.screenshot() != before
    page.click("#reset")
    expect(value).to_have_text(shown)


def test_several_labels_are_ticked_and_given_together(open_workbench, labels_model, tmp_path):
    new = write_classes(tmp_path / "new", [next(faulty_plates([("crack",)], seed=8))[0]], ["x"])
    page = open_workbench(labels_model, tab="review", review=[new])
    page.click("#new")
    expect(page.locator("#item")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#why")).to_contain_text("Enter gives “crack”")
    for key, given in (("1", "none"), ("2", "rust"), ("1", "crack|rust")):
        page.keyboard.press(key)
        expect(page.locator("#why")).to_contain_text(f"Enter gives “{given}”")
    page.keyboard.press("Enter")
    expect(page.locator("#place")).to_contain_text("you labelled it “crack|rust”")
    table = tmp_path / "model-workbench/corrections.csv"
    assert list(read_corrections(table).values()) == ["crack|rust"]


def test_labels_by_key_are_on_disk_at_once_outlast_a_restart_and_are_learnt(
    open_workbench, tmp_path
):
    new = write_classes(tmp_path / "new", *shapes(1, seed=40))
    Image.fromarray(np.rot90(shapes(1, seed=41)[0][2])).save(upload := tmp_path / "ring.png")
    page = open_workbench(tab="review", review=[new])
    table = tmp_path / "model-workbench/corrections.csv"

    def press(key, then):
        expect(page.locator("#item")).to_have_attribute("aria-busy", "false")
        path = page.inner_text("#path")
        page.keyboard.press(key)
        expect(page.locator("#place")).to_contain_text(then)
        return path

    page.set_input_files("#unlabelled", upload)
    expect(page.locator("#place")).to_have_text("1 of 4")
    expect(page.locator("#reading .sentence")).to_be_visible()
    first = press("2", then="2 of 4")
    assert read_corrections(table) == {first: "cross"}
    press("Backspace", then="1 of 4")
    assert read_corrections(table) == {}
    truth = {}
    for then in ("2 of 4", "3 of 4", "4 of 4", "you labelled"):
        label = next(
            name for name in SHAPES if name in page.inner_text("#path")[len(str(tmp_path)) :]
        )
        truth[press(str(SHAPES.index(label) + 1), then)] = label
    assert read_corrections(table) == truth

    page.server.stop()
    page.server.start()
    expect(page.locator("#item")).to_be_hidden()
    expect(page.locator("#labels")).to_contain_text("4 labels")
    page.click("#learn")
    expect(page.locator("#applied")).to_contain_text("Learn from 4 labels")
    expect(page.locator("#comparison h1")).to_contain_text("fixed")
    learnt = bundle_of(saved(page)).config.data.corrections
    assert {row.path: row.label for row in learnt} == truth
    page.click("#unlabel")
    expect(page.locator("#labels")).to_contain_text("3 labels")
    page.click("#learn")
    expect(page.locator("#problem")).to_contain_text("a label that you took back")


def test_suggested_names_are_confirmed_or_replaced_for_every_class(
    open_workbench, parts_model, monkeypatch
):
    found = Suggestions({}, {0: "tip", 1: "stem"})
    monkeypatch.setattr("partwise.training.retraining.changes.suggest_names", lambda *_: found)
    page = open_workbench(parts_model)
    marks = page.locator("#shared").get_by_text("A model suggested this name.")
    page.get_by_role("button", name="Suggest names").click()
    expect(marks).to_have_count(2)
    page.get_by_role("button", name="Confirm the name of tip").click()
    page.get_by_role("textbox", name="Name of stem").fill("shaft")
    expect(page.locator("#pending li")).to_have_count(2)
    page.locator("#apply").click()
    expect(marks).to_have_count(0)
    expect(page.get_by_role("textbox", name="Name of #5", exact=True)).to_have_value(
        "shaft of cross"
    )
