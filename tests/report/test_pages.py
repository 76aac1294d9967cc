"""The pages, in a real browser."""

import re
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageColor
from support import FIXTURES, assert_mentions, plates, shapes

import partwise
from partwise.core.colours import GREEN, MAGENTA, ORANGE
from partwise.core.figures import Chart, ImageGrid, Tile
from partwise.core.results import Evidence
from partwise.report import explanations_page
from partwise.report.explanations import shortened
from partwise.report.lettering import legible
from partwise.report.pages import _coded, render
from partwise.training.diagnostics.opinions import Opinion

IMAGE = shapes(1, seed=3)[0][0]
TALL = IMAGE.repeat(12, axis=0).repeat(4, axis=1)
MARKUP = "<script>alert(1)</script><img src=x>"
CLIPPED = """[...document.querySelectorAll(".scroll, .tiles, .row, .preview")]
    .filter(node => node.scrollWidth > node.clientWidth + 1).map(node => node.className)"""
FAINT = (Path(__file__).parents[1] / "contrast.js").read_text(encoding="utf-8")
# By how much each picture grows when it is clicked.
GROWTH = """[...document.querySelectorAll(".zoom")].map(button => {
    const width = node => node.querySelector("svg").getBoundingClientRect().width;
    const before = width(button);
    button.click();
    const after = width(button.popoverTargetElement);
    button.popoverTargetElement.hidePopover();
    return after / before;
})"""
SETTLED = """async () => {
    for (let frame = 0; frame < 8; frame++) await new Promise(requestAnimationFrame);
}"""
RECTANGLES = """all => all.map(node => node.getBoundingClientRect()).filter(node => node.width)
    .map(node => [node.left, node.top, node.right, node.bottom])"""


@pytest.fixture(scope="module")
def show(browser, tmp_path_factory):
    """Opens a page in the one tab, and checks what holds for every page."""
    page, complaints, requests = browser.new_page(), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: requests.append(request.url))

    def open_page(html, width=1100):
        path = tmp_path_factory.mktemp("page") / "page.html"
        path.write_text(html, encoding="utf-8")
        complaints.clear()
        requests.clear()
        page.emulate_media(media="screen")
        page.set_viewport_size({"width": 1100, "height": 800})
        page.goto(path.as_uri())
        assert not complaints
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        for each in dict.fromkeys((1100, width)):
            page.set_viewport_size({"width": each, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= each
        assert not page.evaluate(CLIPPED)
        for theme in ("dark", "light"):
            page.emulate_media(color_scheme=theme)
            assert page.evaluate(FAINT) == []
        return page

    return open_page


def report_of(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


def numbers(text):
    return [int(digits) for digits in re.findall(r"\d+", text)]


def with_boxes(folder):
    """An explanation of the tall image, whatever the model finds in it."""
    explanation = partwise.load(folder).explain(TALL)
    boxes = ((4, 10, 40, 118), (60, 200, 112, 336))
    pairs = zip(explanation.evidence, boxes, strict=False)
    evidence = tuple(replace(item, kind="present", box=box) for item, box in pairs)
    return replace(explanation, evidence=evidence)


def rectangles(page, selector):
    """Those of the elements that are in view."""
    return np.array(page.eval_on_selector_all(selector, RECTANGLES))


def test_the_report_puts_outcomes_then_reasons_then_charts(show, any_model):
    page = show(report_of(any_model), 360)
    sections = page.eval_on_selector_all("section", "all => all.map(node => node.id)")
    order = ["results", "mistakes", "concepts" if any_model.name == "icaps" else "reasoning"]
    assert [name for name in sections if name in (*order, "confidence")] == [*order, "confidence"]
    assert "reject" not in page.inner_text("#results").lower()
    metrics = partwise.load(any_model).metrics.per_class
    rows = page.locator(".outcomes tbody tr").all()
    shown = {row.locator("bdi").inner_text(): row.locator("b").all_inner_texts() for row in rows}
    assert shown == {
        name: [str(count.images) for count in (row.found, row.missed, row.handed_over)]
        for name, row in metrics.items()
    }
    assert list(shown) == sorted(shown, key=lambda name: -metrics[name].missed.images)
    totals = np.array(list(shown.values()), int).sum(0)
    assert numbers(" ".join(page.locator(".lead b").all_inner_texts())) == [
        *totals[:2],
        *filter(None, totals[2:]),
    ]
    edges = rectangles(page, ".examples .crop")
    assert (edges[:, 2:] - edges[:, :2]).min() >= 128


def test_a_concepts_traversals_lie_beside_it(show, icaps_model):
    cards = show(report_of(icaps_model)).locator("#concepts .component").all()
    assert len(cards) == partwise.load(icaps_model).info.components
    assert all(card.locator(".tiles img").count() == 16 for card in cards)


def test_paper_is_light_and_cuts_no_card_or_row(show, patch_model):
    page = show(report_of(patch_model))
    paper = "getComputedStyle(document.querySelector('main')).backgroundColor"
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(paper) == "rgb(18, 23, 30)"
    page.emulate_media(media="print")
    assert page.evaluate(paper) == "rgb(255, 255, 255)"
    page.set_viewport_size({"width": 700, "height": 940})  # Letter, less its margins
    assert not page.evaluate(CLIPPED)
    rule = "all => all.map(node => getComputedStyle(node).breakInside)"
    assert set(page.eval_on_selector_all(".cards p, .component, .row", rule)) == {"avoid"}


@pytest.mark.parametrize(
    ("handed", "unfamiliar", "counts"), [(0, 0, []), (3, 3, [3]), (1, 0, [1]), (3, 1, [1, 2])]
)
def test_only_the_causes_that_occurred_are_counted(patch_model, handed, unfamiliar, counts):
    model = partwise.load(patch_model)
    shares = {"rejected_share": handed / 24, "unfamiliar_share": unfamiliar / 24}
    context = {"metrics": replace(model.metrics, **shares), "info": model.info}
    page = render("training/report/results.html", data={"reasons": []}, has_groups=False, **context)
    causes = re.search(r'class="cards">.*?<small>(.*?)</small>', page, re.DOTALL)[1]
    assert numbers(causes) == counts
    assert ("training" in causes) == bool(unfamiliar)


def test_the_report_says_how_the_model_was_made(show, any_model):
    facts = show(report_of(any_model)).inner_text("#making .facts")
    info = partwise.load(any_model).info
    assert_mentions(facts, info.recipe, info.view, info.training_images, "CPU", "float")


def test_a_reliability_chart_of_one_dot_has_its_diagonal(show):
    series = {"measured": np.array([90.0]), "if calibrated": np.array([97.0])}
    chart = Chart("Reliability", "", "confidence", "right", np.array([97.0]), series, dots=True)
    page = show(render("reproduce/ablation.html", shown=[chart]))
    assert page.get_attribute("polyline.series-1", "points") == "0,100 100,0"
    assert page.get_attribute("polyline.dot", "points") == "97.0,10.0 97.0,10.0"


def test_the_rows_of_an_explanation_add_up(show, any_model):
    explanation = partwise.load(any_model).explain(IMAGE)
    page = show(explanation.to_html(), 360)
    cells = page.locator(".share .number").all_inner_texts()
    *rows, gap = (float(cell.replace("−", "-")) for cell in cells)
    assert len(rows) <= 11
    assert sum(rows) == pytest.approx(gap, abs=0.006)
    assert gap == pytest.approx(explanation.margin, abs=0.0005)
    first, *_, last = page.get_by_role("table").get_by_role("columnheader").all_inner_texts()
    assert {first, last, "Gap"} <= set(page.locator(".glossary dt").all_inner_texts())


def test_boxes_and_heat_maps_lie_on_the_image_in_its_own_shape(show, patch_model):
    explanation = with_boxes(patch_model)
    page = show(explanation.to_html())
    (image,) = rectangles(page, ".marked use")
    assert image[3] - image[1] > 700
    drawn = rectangles(page, ".marked .outline") - np.tile(image[:2], 2)
    boxes = [mark.item.box for mark in shortened(explanation).layout.marks]
    assert drawn * 112 / (image[2] - image[0]) == pytest.approx(np.array(boxes), abs=1)
    heat = rectangles(page, ".tiles img")
    assert (heat[:, 3] - heat[:, 1]) / (heat[:, 2] - heat[:, 0]) == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("width", [360, 1100])
def test_labels_of_crowded_boxes_are_ids_and_stay_apart(show, patch_model, width):
    crowd = [
        Evidence(990 + at, "spot", "present", 0.9, 0.1 * (-1) ** at, (80 + at, 0, 112, 40))
        for at in range(10)
    ]
    explanation = replace(partwise.load(patch_model).explain(TALL), evidence=tuple(crowd))
    page, ids = show(explanation.to_html(), width), [f"#{item.id}" for item in crowd]
    assert page.locator(".subject > button text").all_text_contents() == ids[::-1]
    assert page.locator(".row > .name .badge").all_inner_texts() == ids
    for label, other in combinations(rectangles(page, ".label"), 2):
        assert (np.maximum(label[:2], other[:2]) >= np.minimum(label[2:], other[2:])).any()


def assert_all_enlarge(page):
    for width, height in ((360, 740), (740, 320), (1100, 800)):
        page.set_viewport_size({"width": width, "height": height})
        assert min(page.evaluate(GROWTH)) > 1.45
    page.locator(".zoom").first.click()
    page.get_by_role("button", name="Close").click()
    assert page.locator(".enlarged:visible").count() == 0


def test_every_picture_of_an_explanation_is_larger_on_a_click(show, patch_model):
    assert_all_enlarge(show(with_boxes(patch_model).to_html()))


def test_doubted_images_of_any_shape_are_large_enough_to_judge(show):
    doubt = Opinion("1.png", 0, "good", 0.1, "bent", 0.9)
    shown = [(doubt, Image.new("RGB", size)) for size in ((205, 512), (512, 32), (28, 28))]
    gallery = render("gallery.html", shown=shown)
    page = show(render("reproduce/ablation.html", shown=[]).replace("</main>", f"{gallery}</main>"))
    edges = rectangles(page, ".photos use")
    assert (edges[:, 2] - edges[:, 0]).min() >= 160
    assert_all_enlarge(page)


def test_a_good_parts_report_shows_parts_and_their_defects(show, inspection_model):
    page = show(report_of(inspection_model), 360)
    paths = page.eval_on_selector_all("#examples small", "all => all.map(node => node.title)")
    folders = [Path(path).parts[-3:-1] for path in paths]
    assert folders[:8] == [("train", "good")] * 8
    assert len(set(paths)) == 12
    assert set(folders[8:]) <= {("test", "crack"), ("test", "rust")}
    found = page.locator("#examples figure:has(.zoom .defect) b:first-of-type").all_inner_texts()
    assert found == [kind for _, kind in folders[8:]]


def test_a_report_shows_or_lists_every_mistake_and_what_was_handed_over(show, patch_model):
    page, rows = show(report_of(patch_model)), partwise.load(patch_model).metrics.per_class.values()
    counts = np.sum([(row.missed.images, row.handed_over.images) for row in rows], axis=0)
    assert counts.all()
    for section, count in zip(("#mistakes", "#handed"), counts, strict=True):
        assert page.locator(f"{section} :is(.photos figure, details > .path)").count() == count


def test_good_parts_are_green_and_defects_never(inspection_model):
    model = partwise.load(inspection_model)
    for fault, colour in ((None, GREEN), ("rust", ORANGE)):
        why = model.explain(next(plates(1, fault, seed=5))[0])
        assert f"--for: light-dark({colour}" in why.to_html()
        assert why.to_figure().axes[0].texts[0].get_color() == colour


@pytest.mark.parametrize("is_light", [True, False])
def test_an_explanation_is_readable_in_a_notebook_of_either_theme(show, inspection_model, is_light):
    why = partwise.load(inspection_model).explain(next(plates(1, "rust"))[0])
    ink, paper = ("black", "white") if is_light else ("white", "black")
    themed = "body, .output table, .output tbody tr:nth-child(odd)"
    theme = f"{themed} {{ color: {ink}; background: {paper} }}"
    body = f'<body class="output" data-jp-theme-light="{str(is_light).lower()}">'
    page = show(f'<meta charset="utf-8"><style>{theme}</style>{body}{why._repr_html_()}')
    scheme = page.locator(".partwise").evaluate("node => getComputedStyle(node).colorScheme")
    assert scheme == ("light" if is_light else "dark")
    assert min(page.evaluate(GROWTH)) > 1.45


def test_an_index_link_brings_its_image_to_the_top(show, patch_model):
    explanations, tall = explanations_page.ExplanationsPage(), shortened(with_boxes(patch_model))
    flat = replace(tall, explanation=replace(tall.explanation, evidence=()), size=(400, 40))
    for short in [replace(tall, figures=tuple), replace(flat, figures=tuple)] * 4:
        explanations.add(short)
    for width in (360, 1100):
        page = show(explanations.html(), width)
        for number in (8, 5, 2):
            page.locator(f"#index a[href='#image-{number}']").click()
            page.evaluate(SETTLED)
            assert abs(page.locator(f"#image-{number}").bounding_box()["y"]) < 2


def test_abstaining_is_the_title_and_the_heading(show, patch_model):
    explanation = partwise.load(patch_model).explain(IMAGE)
    page = show(replace(explanation, rejected=True, reject_reason="unfamiliar").to_html())
    assert page.title() == "Handed to a person: unlike the training images"
    assert page.inner_text("h2").startswith(page.title())
    assert "%" not in page.inner_text("header")


def test_evidence_needs_no_crops_box_or_value(show, patch_model):
    evidence = (
        Evidence(-1, "threshold", "threshold", 0.5, -0.3, None),
        Evidence(901, "spot", "unusual", 0.9, 0.2, (4, 4, 12, 12)),
        Evidence(902, "edge", "absent", None, 0.1, None),
    )
    explanation = replace(partwise.load(patch_model).explain(IMAGE), evidence=evidence)
    names = show(explanation.to_html()).locator(".row > .name").all_inner_texts()
    assert names == ["#901 spot", "#902 edge", "threshold"]
    assert explanation.to_image().width > 640
    assert len(explanation.to_figure().axes[0].images) == 2


def test_a_component_without_a_box_says_why(show, patch_model):
    evidence = (Evidence(900, "tint", "present", 0.9, 0.2, None, whole_image=True),)
    page = show(replace(partwise.load(patch_model).explain(IMAGE), evidence=evidence).to_html())
    assert page.locator(".rows .boxless").count() == 1
    assert "#900" in page.inner_text(".subject .legend")


def test_an_audit_fits_a_phone_and_enlarges_its_pictures(show, patch_model, photos):
    page = show(partwise.load(patch_model).audit(photos).to_html(), 360)
    before_signing = page.inner_text(".signing").split("Signature")[0]
    assert all(word in before_signing for word in ("Verdict", "Box", "Mask", "95% interval"))
    small = rectangles(page, ".shots .zoom use")[0]
    page.locator(".shots .zoom").first.click()
    (large,) = rectangles(page, ".enlarged use")
    assert large[2] - large[0] > 1.5 * (small[2] - small[0]) >= 1.5 * 128
    page.emulate_media(media="print")
    page.set_viewport_size(sheet := {"width": 678, "height": 940})  # Both A4 and Letter hold this.
    assert (
        rectangles(page, ".signature")[0][3] - rectangles(page, ".brand")[0][1]
        < 0.85 * sheet["height"]
    )


def test_many_images_get_an_index_and_a_bounded_page(
    show, run, patch_model, photos, tmp_path, monkeypatch, logged
):
    monkeypatch.setattr(explanations_page, "MOST_IN_FULL", 2)
    monkeypatch.setattr(explanations_page, "MOST_EXPLAINED", 5)
    run("explain", patch_model, photos / "test/bar", "--out", tmp_path / "why.html")
    page = show((tmp_path / "why.html").read_text(encoding="utf-8"), 360)
    assert [page.locator(kind).count() for kind in (".tiles", "article")] == [2, 5]
    assert page.locator("#index tbody tr").count() == 3
    assert "--out" in logged.text
    link = page.locator("#index a").last
    assert link.get_attribute("title") == page.text_content(f"{link.get_attribute('href')} .path")


def test_a_class_keeps_its_colour_as_label_and_as_rival(show, patch_model):
    model = partwise.load(patch_model)
    explanation = model.explain(IMAGE)
    for label, against, share in (("ring", "bar", 0.1), ("bar", "ring", -0.1)):
        for_ring = (Evidence(0, "arc", "present", 0.9, share, (4, 4, 20, 20)),)
        why = replace(explanation, label=label, against=against, evidence=for_ring)
        colour = ImageColor.getrgb(MAGENTA)
        outline = show(why.to_html()).locator(".outline").first
        assert outline.evaluate("node => getComputedStyle(node).stroke") == f"rgb{colour}"
        assert (np.array(why.to_image())[:, :660] == colour).all(axis=2).sum() > 1000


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
    assert show(html).evaluate("document.documentElement.scrollHeight") < 25_000


def test_a_messages_options_are_set_as_code():
    message = "a--b/<i>.png: `check` it, with --skip-bad or `skip_bad=True`."
    assert _coded(message) == (
        "a--b/&lt;i&gt;.png: <code>check</code> it, with <code>--skip-bad</code> or "
        "<code>skip_bad=True</code>."
    )


def test_a_character_that_no_font_has_is_spelled_out():
    assert legible("é\U0010fffd") == r"é\U0010fffd"


def test_long_class_names_leave_a_grid_of_pictures_even(show):
    names = ["stop", *(f"priority_at_crossing_{number}" for number in range(9))]
    tiles = [Tile(np.zeros((3, 8, 8)))] * len(names)
    grid = ImageGrid("Swaps", "", names, [("stop", tiles)])
    page = show(render("reproduce/ablation.html", shown=[grid]))
    lefts = [image.bounding_box()["x"] for image in page.locator(".tiles img").all()]
    assert np.ptp(np.diff(lefts)) < 1


@pytest.mark.parametrize("has_crops", [False, True])
def test_the_key_speaks_of_training_images_only_if_the_page_has_some(patch_model, has_crops):
    model = partwise.load(patch_model if has_crops else FIXTURES / "format-2/private")
    page = model.explain(shapes(1)[0][0]).to_html()
    (entry,) = re.findall(r"<dt>Component</dt><dd>(.*?)</dd>", page)
    assert ("training images" in entry) == has_crops
