"""The pages, in a real browser."""

import numpy as np
import pytest
from support import shapes

import partwise
from partwise.report.digest import FOR_LABEL, Digest
from partwise.report.lettering import legible
from partwise.report.pages import figure_page
from partwise.views import Plate, Tile

IMAGE = shapes(1, seed=3)[0][0]
MARKUP = "<script>alert(1)</script><img src=x>"


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, and checks what holds for every page."""

    def open_page(html, width=1100):
        path, complaints, requests = tmp_path / "page.html", [], []
        path.write_text(html, encoding="utf-8")
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert not complaints
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    return open_page


def report_of(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("width", [360, 1100])
def test_the_report(show, any_model, width):
    text = show(report_of(any_model), width).inner_text("main")
    own = "Traversals" if any_model.name == "icaps" else "How each class is recognised"
    for heading in ("Confusion matrix", own, "The worst mistakes"):
        assert heading in text


@pytest.mark.parametrize("width", [360, 1100])
def test_the_rows_of_an_explanation_add_up(show, any_model, width):
    explanation = partwise.load(any_model).explain(IMAGE)
    page = show(explanation.to_html(), width)
    cells = page.locator(".share .number").all_inner_texts()
    *rows, gap = (float(cell.replace("−", "-")) for cell in cells)
    assert len(rows) <= 11
    assert sum(rows) == pytest.approx(gap, abs=0.006)
    assert gap == pytest.approx(explanation.margin, abs=0.0005)


def test_boxes_lie_where_the_evidence_says(show, patch_model):
    explanation = partwise.load(patch_model).explain(IMAGE.repeat(4, axis=0).repeat(8, axis=1))
    mark = Digest.of(explanation).marks[-1]
    page = show(explanation.to_html())
    canvas, box = page.locator(".canvas").bounding_box(), page.locator(".box").last.bounding_box()
    left, top = box["x"] - canvas["x"], box["y"] - canvas["y"]
    drawn = np.array([left, top, left + box["width"], top + box["height"]]) * 224 / canvas["width"]
    assert drawn == pytest.approx(mark.box, abs=0.5)


def test_an_overlay_draws_the_boxes_on_the_image(patch_model):
    drawn = np.array(partwise.load(patch_model).explain(IMAGE).to_image())[20:660, 20:660]
    assert (drawn == tuple(bytes.fromhex(FOR_LABEL[1:]))).all(axis=2).sum() > 1000


def test_markup_in_names_stays_text(show, tmp_path):
    images, labels = shapes(10)
    names = [f"{MARKUP} {label} {'long' * 30}" for label in labels]
    model = partwise.train((images, names), tmp_path / "model", epochs=8)
    for html in (report_of(tmp_path / "model"), model.explain(IMAGE).to_html()):
        page = show(html, 360)
        assert MARKUP in page.inner_text("main")
        assert page.locator("script, img[src=x]").count() == 0


def test_a_report_of_200_classes_stays_short(show, tmp_path):
    generator = np.random.default_rng(0)
    patterns = generator.random((200, 7, 7)).repeat(4, axis=1).repeat(4, axis=2).repeat(4, axis=0)
    images = (patterns + generator.random(patterns.shape)) / 2
    data = (images, [f"species {row // 4}" for row in range(800)])
    partwise.train(data, tmp_path / "model", epochs=1, settings={"extractor": "identity"})
    html = report_of(tmp_path / "model")
    assert len(html) < 5_000_000
    assert show(html).evaluate("document.documentElement.scrollHeight") < 22_000


def test_a_character_that_no_font_has_is_spelled_out():
    assert legible("é\U0010fffd") == r"é\U0010fffd"


def test_long_class_names_leave_a_grid_of_pictures_even(show):
    names = ["stop", *(f"priority_at_crossing_{number}" for number in range(9))]
    tiles = [Tile(np.zeros((3, 8, 8)))] * len(names)
    page = show(figure_page(Plate("Swaps", "", names, [("stop", tiles)])))
    lefts = [image.bounding_box()["x"] for image in page.locator(".plate img").all()]
    assert np.ptp(np.diff(lefts)) < 1
