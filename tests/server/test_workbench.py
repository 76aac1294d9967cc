"""The workbench, in a real browser."""

import pytest
from playwright.sync_api import expect

import partwise

expect.set_options(timeout=90_000)


@pytest.fixture
def open_workbench(browser, serve, photos):
    """Opens a model's workbench with an image in it. Nothing may fail or leave the server."""
    page, complaints, requests = browser.new_page(), [], []
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requests.append(request.url))

    def start(model):
        page.goto(serve(model))
        expect(page.locator("#title")).to_have_text("model")
        page.set_input_files("#file", next((photos / "test/ring").iterdir()))
        expect(page.locator("#explanations")).to_contain_text("ring")
        return page

    yield start
    assert not complaints
    assert all(url.startswith((page.url, "data:", "blob:")) for url in requests)


def test_upload_explain_name_ban_draw_apply_and_save(open_workbench, patch_model, tmp_path):
    named, *_, banned = (part.id for part in partwise.load(patch_model)._config.parts)
    page = open_workbench(patch_model)
    page.select_option("#against", "bar")
    expect(page.locator("#explanations")).to_contain_text("bar")
    corners = {"source_position": {"x": 40, "y": 40}, "target_position": {"x": 140, "y": 140}}
    page.drag_and_drop("#canvas", "#canvas", **corners)
    page.click("#add")

    page.click("[data-tab=parts]")
    page.locator("#parts").get_by_label(f"Name of #{named}", exact=True).fill("<b>stem</b>")
    page.locator("#parts").get_by_label(f"Ban #{banned}", exact=True).click()
    expect(page.locator("#pending li")).to_have_count(3)
    page.click("#apply")
    expect(page.locator("#outcome")).to_contain_text("before")
    expect(page.locator("#applied")).to_contain_text("<b>stem</b>")
    page.click("[data-tab=image]")
    expect(page.locator("#explanations")).to_contain_text("After")
    page.click("#save")
    expect(page.locator("#saved")).to_contain_text("model-edited")

    saved = partwise.load(tmp_path / "model-edited")
    assert saved._config.part("<b>stem</b>").id == named
    assert banned in saved.edits[-1].removed
    assert not partwise.load(tmp_path / "model").edits


def test_a_slider_redraws_the_image(open_workbench, icaps_model):
    page = open_workbench(icaps_model)
    redrawn = page.locator("#redrawn")
    expect(redrawn).to_have_js_property("naturalWidth", 28)
    before, source = redrawn.screenshot(), redrawn.get_attribute("src")
    page.locator("#sliders input").first.press("End")
    expect(redrawn).not_to_have_attribute("src", source)
    assert redrawn.screenshot() != before
