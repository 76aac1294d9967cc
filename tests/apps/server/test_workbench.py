"""The workbench, in a real browser. Its server is a thread, so a test can hold an edit up."""

import re
import shutil
import socket
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import uvicorn
from PIL import Image
from playwright.sync_api import expect
from support import SHAPES, faulty_plates, shapes, write_classes

import partwise
from partwise.analysis.review.corrections_file import CorrectionsFile
from partwise.apps.server.guards import Access
from partwise.apps.server.routes import create_app
from partwise.apps.server.workbench import Workbench
from partwise.core.console import progress
from partwise.core.results import Suspect
from partwise.model import bundle_of
from partwise.training.naming.suggestions import Suggestions

expect.set_options(timeout=60_000)


class Server:
    def __init__(self, folder, token=None, **options):
        self.folder, self.token, self.options, self.port = folder, token, options, 0

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/"
        app = create_app(Workbench(self.folder, **self.options), Access(token=self.token))
        self.server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        self.thread = threading.Thread(target=self.server.run, args=([listener],))
        self.thread.start()

    def stop(self):
        self.server.should_exit = True
        self.thread.join()


@pytest.fixture(scope="module")
def context(browser):
    context = browser.new_context(has_touch=True)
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


@contextmanager
def shown_refusal(page, kind):
    with page.expect_response(lambda response: not response.ok) as refusal:
        yield
    error = refusal.value.json()["error"]
    assert error["kind"] == kind
    expect(page.locator("#problem")).to_contain_text(error["message"])
    expect(page.locator("#problem")).to_be_visible()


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


def labels(page):
    table = CorrectionsFile(page.server.folder.with_name("model-workbench") / "corrections.csv")
    return {path: row.label for path, row in table.read().items()}


def shown(page, place):
    """The path of the image to label, once it is on screen."""
    expect(page.locator("#item[aria-busy=false] #place")).to_contain_text(place)
    return page.inner_text("#path")


def slow_double_click(page, target, between):
    """The second click lands on whatever the first has brought under the pointer."""
    target.click()
    between()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def drop(page, *files):
    page.evaluate(
        """(files) => {
            const dataTransfer = new DataTransfer();
            for (const [name, bytes] of files) {
                dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
            }
            document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        }""",
        [[file.name, list(file.read_bytes())] for file in files],
    )


def test_an_edit_can_be_cancelled_or_withdrawn_and_what_is_staged_meanwhile_stays(
    open_workbench, gate
):
    page = open_workbench()
    rename(page, 0, "<b>stem</b>")
    control(page, "Ban #1").click()
    page.click("#apply")
    page.click("#cancel")
    expect(page.locator("#notice")).to_be_visible()
    cancelled = page.inner_text("#notice")
    expect(page.locator("#apply")).to_be_focused()

    page.click("#apply")
    expect(page.locator("#step")).to_have_text("Waiting")
    page.get_by_label("Withdraw: Ban #1").click()
    expect(page.locator("#notice")).to_be_visible()
    expect(page.locator("#notice")).not_to_have_text(cancelled)

    page.click("#apply")
    expect(page.locator("#pending small")).to_be_visible()  # It is being applied.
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
    expect(page.locator("#notice")).to_contain_text("ring")
    page.reload()
    expect(page.locator("#notice")).to_contain_text("ring")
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


def test_a_double_click_counts_once_and_one_step_is_undone_alone(open_workbench, scratch_model):
    page = open_workbench(token="secret")
    control(page, "Ban #0").click()
    expect(page.locator("#problem")).to_contain_text("token")
    page.fill("#token", "secret")
    for part in (0, 1):
        control(page, f"Ban #{part}").dblclick()
    listed = page.locator("#pending li span")
    expect(listed).to_have_count(2)
    first = page.get_by_label("Withdraw").first
    slow_double_click(page, first, lambda: expect(listed).to_have_count(1))
    rename(page, 0, "first")
    expect(listed).to_have_count(2)
    first.click()

    steps = page.locator("#applied li b")
    page.evaluate("() => { for (const _ of [1, 2]) document.getElementById('apply').click(); }")
    expect(steps).to_have_count(1)
    expect(page.locator("#problem")).to_be_hidden()
    for part, name in ((1, "second"), (2, "third")):
        rename(page, part, name)
        apply(page)
    undo = page.get_by_label("Undo: Name #1")
    slow_double_click(page, undo, lambda: expect(steps).to_have_count(2))
    page.dblclick("#save")
    expect(page.locator("#saved")).to_contain_text("model-edited")
    expect(steps).to_have_text(["Name #0 “first”", "Name #2 “third”"])
    assert names(saved(page)) == names(partwise.load(scratch_model)) | {0: "first", 2: "third"}
    expect(page.locator("#problem")).to_be_hidden()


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
    with shown_refusal(page, "stale"):
        page.click("#save")
    expect(page.locator("#applied")).to_contain_text("theirs")
    assert not page.server.folder.with_name("model-edited").exists()

    rename(page, 2, "typed")
    page.unroute(polls)
    change = {"kind": "name", "part": 2, "name": "unapplied"}
    page.request.post(f"{page.server.url}workbench/stage", data={"change": change})
    expect(control(page, "Name of #2")).to_have_value("unapplied")
    expect(control(page, "Name of #2")).to_be_focused()
    page.click("#save")
    expect(page.locator("#question")).to_contain_text("1 change")
    page.click("#confirm")
    expect(page.locator("#saved")).to_contain_text("model-edited")
    kept = names(partwise.load(page.server.folder.with_name("model-edited")))
    assert (kept[0], kept[1]) == ("mine", "theirs")
    assert kept[2] != "unapplied"
    assert not partwise.load(page.server.folder).edits


def test_a_suspect_is_banned_and_a_name_outlasts_merging_anchoring_and_pruning(
    open_workbench, patch_model, monkeypatch
):
    old = names(partwise.load(patch_model))
    banned, *_, named = old
    suspect = Suspect(banned, old[banned], "It fires at the border.", ("border",), False, 1, 1)
    monkeypatch.setattr(
        partwise.Model, "suspects", property(lambda x: () if x.edits else (suspect,))
    )
    page = open_workbench(patch_model, tab="suspects")
    control(page, f"Ban #{banned}").click()
    page.click("[data-tab=parts]")
    rename(page, named, "mine")
    page.fill("#keep", "3")
    page.check("#merge")
    page.check("#anchor")
    apply(page)
    fields = page.locator("#parts input")
    expect(fields).to_have_count(3)
    assert old[banned] not in fields.evaluate_all("all => all.map(field => field.value)")
    page.fill("#find", "mine")
    expect(fields).to_have_attribute("aria-label", f"Name of #{named}")
    expect(page.locator("#applied li > p", has_text=f"#{banned} ").first).to_be_visible()
    model = saved(page)
    assert bundle_of(model).history.anchored
    assert "merged duplicates" in model.edits[-1].changes


def test_a_hold_is_shown_and_changes_no_other_class_and_a_removal_has_a_verdict(open_workbench):
    page = open_workbench(tab="classes")
    reasons = page.locator("#reasons small")
    of_bar = reasons.all_inner_texts()
    page.select_option("#class", "ring")
    control(page, "Hold #0").select_option("absent")
    apply(page)
    expect(page.locator("#applied")).to_contain_text("24 test images")
    expect(page.locator("#reasons .held")).to_have_text(["Held absent for ring"])
    expect(control(page, "Hold #0")).to_have_value("absent")
    expect(reasons.filter(has_text="Must be absent")).not_to_have_count(0)
    page.select_option("#class", "bar")
    expect(reasons).to_have_text(of_bar)

    page.select_option("#class", "ring")
    control(page, "Hold #0").select_option("free")
    control(page, "Ban #1").click()
    apply(page)
    expect(page.locator("#applied li > p", has_text="#1 ").first).to_be_visible()
    expect(page.locator("#reasons .held")).to_have_count(0)


def test_the_last_upload_wins_and_outlasts_a_reload(open_workbench, photos, tmp_path):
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
    page.reload()
    expect(page.locator("#opened")).to_have_text("tall.png")
    for rival in ("ring", "cross"):
        page.select_option("#against", rival)
        expect(page.locator("#explanations .legend").first).to_contain_text(rival)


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

    with shown_refusal(page, "bad_edit"):
        draw("#exclude", 0, 0, 56, 56)
    page.select_option("#shape", "ellipse")
    draw("#only", 0, 0, 56, 56)
    page.select_option("#shape", "box")
    draw("#exclude", 0, 0, 28, 56)
    draw("#include", 0, 0, 14, 14)
    expect(page.locator("#pending")).to_contain_text("45%")
    page.server.stop()
    page.server.start()
    page.reload()
    page.click("#drawing summary")
    apply(page)
    expect(page.locator("#outside")).to_be_visible()
    expect(page.locator("#region")).not_to_contain_text("Apply")
    expect(page.locator("#outside")).to_be_visible()
    mask = bundle_of(saved(page)).config.preprocessing.roi.mask
    assert mask[[0, 0, 28, 28], [0, 55, 20, 55]].tolist() == [True, False, False, True]
    page.click("#clear")
    expect(page.locator("#outside")).to_be_hidden()
    expect(page.locator("#pending")).to_contain_text("Look at the whole image")
    expect(page.locator("#clear")).to_be_disabled()


def test_a_box_by_mouse_keys_or_finger_and_the_picture_stays_by_its_rows(open_workbench, photos):
    page = open_workbench(tab="image")
    page.set_input_files("#file", next((photos / "test/ring").iterdir()))
    page.click("#drawing summary")
    side = page.locator("#canvas").bounding_box()["width"]
    start, end = ({"x": side * share, "y": side * share} for share in (0.25, 0.5))
    page.drag_and_drop("#canvas", "#canvas", source_position=start, target_position=end)
    page.click("#add")
    expect(page.locator("#pending")).to_contain_text(re.compile("ring.*7,7,14,14"))
    for key in ("ArrowRight", "Shift+ArrowDown"):
        page.press("#canvas", key)
    page.press("#add", "Enter")
    expect(page.locator("#pending")).to_contain_text("8,7,15,15")
    page.get_by_label("Withdraw").first.press("Enter")
    expect(page.locator("#pending li")).to_have_count(1)
    expect(page.get_by_label("Withdraw")).to_be_focused()

    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 500})
        page.locator(".row.total").evaluate("row => row.scrollIntoView({ block: 'end' })")
        expect(page.locator(".subject > .zoom")).to_be_in_viewport(ratio=0.9)

    touch = page.context.new_cdp_session(page)

    def drag(start, end):
        canvas = page.locator("#canvas").bounding_box()
        for kind, share in (("Start", 0), ("Move", 0.3), ("Move", 1)):
            x, y = np.add(start, share * np.subtract(end, start)) * canvas["width"] / 28
            point = {"x": canvas["x"] + x, "y": canvas["y"] + y}
            touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": [point]})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        assert page.locator("#canvas").bounding_box() == canvas  # The page hasn't scrolled.
        return page.locator("#edges input").evaluate_all("all => all.map(x => x.valueAsNumber)")

    page.locator("#canvas").evaluate("canvas => canvas.scrollIntoView()")
    assert drag((10, 22), (14, 4)) == [10, 4, 14, 22]
    assert drag((20.2, 20), (20.8, 2)) == [10, 4, 14, 22]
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
    expect(page.locator("#applied li > p").first).to_contain_text("Apply")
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
    expect(value).to_have_text(text := f"{concept.value:.2f}".replace("-", "−"))
    expect(redrawn).to_have_js_property("naturalWidth", 28)
    before, source = redrawn.screenshot(), redrawn.get_attribute("src")
    slider = page.locator("#sliders input").first
    slider.press("End" if concept.value < float(slider.get_attribute("max")) - 0.01 else "Home")
    expect(value).not_to_have_text(text)
    expect(redrawn).not_to_have_attribute("src", source)
    assert redrawn.screenshot() != before
    page.click("#reset")
    expect(value).to_have_text(text)


def test_without_a_generator_a_slider_finds_real_images(open_workbench, concept_model, photos):
    page = open_workbench(concept_model, tab="image")
    page.set_input_files("#file", image := next((photos / "test/ring").iterdir()))
    picture, slider = page.locator("#redrawn"), page.locator("#sliders input").first
    expect(page.locator(".with-sliders .note:visible")).to_contain_text("training image")
    expect(picture).to_have_js_property("naturalWidth", 28)
    expect(page.locator("#nearest")).to_have_text(
        partwise.load(concept_model).predict(image)[0].label
    )
    ends = []
    for key in ("Home", "End"):
        source = picture.get_attribute("src")
        slider.press(key)
        expect(picture).not_to_have_attribute("src", source)
        ends.append(picture.screenshot())
    assert ends[0] != ends[1]


def test_several_labels_are_ticked_and_given_together(open_workbench, labels_model, tmp_path):
    new = write_classes(tmp_path / "new", [next(faulty_plates([("crack",)], seed=8))[0]], ["x"])
    page = open_workbench(labels_model, tab="review", review=[new])
    page.click("#new")
    path = shown(page, "1 of 1")
    expect(page.locator("#why")).to_contain_text("Enter gives “crack”")
    for key, given in (("1", "none"), ("2", "rust"), ("1", "crack|rust")):
        page.keyboard.press(key)
        expect(page.locator("#why")).to_contain_text(f"Enter gives “{given}”")
    page.keyboard.press("Enter")
    expect(page.locator("#place")).to_contain_text("you labelled it “crack|rust”")
    assert labels(page) == {path: "crack|rust"}


def test_each_image_gets_the_label_that_was_meant_for_it(open_workbench, gate, tmp_path):
    files = sorted(write_classes(tmp_path / "new", *shapes(2, seed=40)).glob("*/*"))
    page, held = open_workbench(), []
    rename(page, 0, "stem")
    page.click("#apply")  # What is dropped meanwhile can't wait for this job.
    page.click("[data-tab=review]")
    drop(page, *files)
    shown(page, "1 of 6")
    expect(page.locator("#reading .sentence")).to_be_visible()
    bar = page.locator("#choices button").first
    slow_double_click(page, bar, lambda: shown(page, "2 of 6"))
    page.fill("#typed", "rnig")
    page.press("#typed", "Enter")
    expect(page.locator("#question")).to_contain_text("'ring'")
    page.click("text=Go back")
    assert list(labels(page).values()) == ["bar"]
    page.press("#typed", "Enter")
    page.click("#confirm")
    shown(page, "3 of 6")

    page.route("**/picture", lambda route: held.append(route), times=1)
    for key in "22331":  # One too many, which must not replace the last image's label.
        page.keyboard.press(key)
    expect(page.locator("#item[aria-busy=true] #place")).to_have_text("5 of 6")
    assert len(labels(page)) == 4
    held[0].continue_()
    shown(page, "6 of 6: you labelled")
    page.keyboard.press("Backspace")
    expect(page.locator("#undone")).to_contain_text("ring")
    assert list(labels(page).values()) == ["bar", "rnig", "cross", "cross", "ring"]
    touch, start = page.context.new_cdp_session(page), time.time()
    for delay in (0, 0.2):  # A double tap, by the events' own times.
        page.locator("#unlabel").scroll_into_view_if_needed()
        button = page.locator("#unlabel").bounding_box()
        for kind, points in (
            ("Start", [{"x": button["x"] + 9, "y": button["y"] + 9}]),
            ("End", []),
        ):
            event = {"type": f"touch{kind}", "touchPoints": points, "timestamp": start + delay}
            touch.send("Input.dispatchTouchEvent", event)
        shown(page, "5 of 6")
    page.keyboard.press("ArrowRight")
    shown(page, "6 of 6")
    assert len(labels(page)) == 4


def test_a_new_class_takes_no_other_class_s_key(open_workbench, tmp_path):
    new = write_classes(tmp_path / "new", *shapes(1, seed=40))
    page = open_workbench(tab="review", review=[new])
    page.click("#new")
    for place, name in (("1 of 3", "stain"), ("2 of 3", "burr")):
        shown(page, place)
        page.fill("#typed", name)
        page.press("#typed", "Enter")
        page.click("#confirm")
    page.wait_for_selector("#choices [name=burr]")
    page.reload()
    path = shown(page, "3 of 3")
    page.keyboard.press("4")
    shown(page, "you labelled")
    assert labels(page)[path] == "stain"


def test_labels_outlast_a_restart_and_are_learnt_and_taken_back_in_sight(open_workbench, tmp_path):
    new = write_classes(tmp_path / "new", *shapes(1, seed=40))
    page, truth = open_workbench(tab="review", review=[new]), {}
    page.dblclick("#new")
    for place in ("1 of 3", "2 of 3", "3 of 3"):
        path = shown(page, place)
        truth[path] = Path(path).parent.name
        page.keyboard.press(str(SHAPES.index(truth[path]) + 1))
    shown(page, "you labelled")
    assert labels(page) == truth
    expect(page.locator("#problem")).to_be_hidden()

    page.server.stop()
    page.server.start()
    expect(page.locator("#item")).to_be_hidden()
    page.click("#learn")
    expect(page.locator("#labels")).to_contain_text("of 3 labels")
    expect(page.locator("#comparison h1")).to_contain_text("fixed")
    assert {row.path: row.label for row in bundle_of(saved(page)).config.data.corrections} == truth
    page.press("#unlabel", "Backspace")
    expect(page.locator("#question")).to_contain_text(path)
    assert labels(page) == truth
    page.click("#confirm")
    assert shown(page, "1 of 1") == path
    assert labels(page).keys() == truth.keys() - {path}
    page.click("#learn")
    expect(page.locator("#problem")).to_contain_text("Undo")
    page.get_by_label("Undo: Learn").click()
    expect(page.locator("#comparison")).to_be_hidden()
    page.click("#doubts")
    expect(page.locator("#queue")).to_contain_text("in doubt")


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
