from dataclasses import replace

import numpy as np
import pytest
import tifffile
from support import shapes

import partwise
from partwise.core.colours import GREEN, INK, MUTED, ORANGE
from partwise.inference.tiles.results import grid_of
from partwise.inference.tiles.rule import area_shares
from partwise.report.regions.legend import FAINT, FULL, Paint, advice, answer_colour, legend
from partwise.report.regions.scale_bar import ScaleBar

MOSAIC = np.block([list(row) for row in shapes(4, seed=1)[0].reshape(4, 3, 28, 28)])


@pytest.fixture(scope="module")
def model(scratch_model):
    return partwise.load(scratch_model)


@pytest.fixture(scope="module")
def whole(model):
    return model.explain(MOSAIC, tile=28)


def texts_of(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def test_a_region_that_is_handed_over_counts_for_no_class(whole):
    good, bad, other = whole.shares
    answers = [(good, False, ())] * 3 + [(bad, False, ()), (bad, False, (bad,)), (other, True, ())]
    regions = [
        replace(region, label=label, labels=(label,), rejected=unsure, discounted=discounted)
        for region, (label, unsure, discounted) in zip(
            whole.regions, answers + [(bad, True, ())] * 6, strict=True
        )
    ]
    shares = area_shares(regions, grid_of(whole))
    result = replace(whole, regions=tuple(regions), shares=shares, bad_classes=(bad, other))
    rows = legend(result)  # The last has the tiles that were handed to a person.
    assert [row.name for row in rows[:3]] == [good, bad, f"{bad}, not counted"]
    assert [row.tiles for row in rows] == ["3", "1", "1", "7"]
    assert [row.share for row in rows] == ["25.0%", "8.3%", "8.3%", "58.3%"]
    assert [Paint.of(region, result) for region in regions[2:7]] == [
        (GREEN, FAINT),
        (ORANGE, FULL),
        (ORANGE, FAINT),
        *[(MUTED, FAINT)] * 2,
    ]
    assert answer_colour(replace(result, rejected=True)) == INK
    assert [row.name for row in legend(result, most=1)][:2] == [good, "and 1 more"]


@pytest.mark.parametrize(
    ("width", "microns", "text", "pixels"),
    [
        (2220, 0.5, "200 µm", 400),
        (80_000, 0.25, "5 mm", 20_000),
        (4096, 1000, "1 m", 1000),
        (100, 0.01, "200 nm", 20),
        (4096, None, "1,000 px", 1000),
        (2, None, "1 px", 1),
    ],
)
def test_a_scale_bar_has_a_round_length(width, microns, text, pixels):
    assert ScaleBar.of(width, microns) == (pytest.approx(pixels / width), text)


def test_the_figure_marks_the_deciding_region_on_a_map_with_its_scale(whole):
    axes = (figure := whole.to_figure()).axes[0]
    left, right, bottom, top = axes.images[0].get_extent()
    inches = (right - left) / 84
    assert (bottom - top) / 112 == pytest.approx(inches)
    x, y = np.add(whole.regions[whole.decided_by].box[:2], 14) * inches
    on_map = axes.texts[texts_of(figure).index("A")]
    assert on_map.get_position() == pytest.approx((left + x, top + y))
    (bar,) = (patch for patch in axes.patches if bottom < patch.get_y() < bottom + 0.1)
    assert bar.get_width() == pytest.approx(20 * inches)
    assert {"20 px", "Contribution", *(row.name for row in legend(whole))} <= {*texts_of(figure)}


def test_the_scale_is_the_files_or_else_the_models(model, tmp_path):
    measured = model.edit(mm_per_pixel=0.1)
    tifffile.imwrite(path := tmp_path / "a.tif", MOSAIC, ome=True, metadata={"PhysicalSizeX": 0.5})
    assert ">2 mm<" in measured.explain(MOSAIC, tile=28).to_html()
    assert ">10 µm<" in measured.explain(path, tile=28).to_html()


def test_a_tap_on_a_phone_brings_the_reasons_into_view(browser, whole):
    page = browser.new_page(viewport={"width": 390, "height": 700}, has_touch=True)
    page.set_content(whole.to_html())
    for index in (1, 7, 7):
        page.evaluate("scrollTo(0, 0)")
        page.locator(".region").nth(index).tap()
        shown = page.locator(".reasons:visible")
        assert f"Region {index}," in shown.inner_text()
        assert 0 <= shown.bounding_box()["y"] < 350
    page.close()


def test_regions_stay_on_their_part_of_a_map_that_is_printed_over_pages(browser, whole):
    page = browser.new_page(viewport={"width": 1400, "height": 700})
    page.set_content(whole.to_html())
    page.emulate_media(media="print")
    # Columns break as pages do, and can be measured.
    page.add_style_tag(content="body { columns: 2; column-fill: auto; height: 700px; }")
    frame = page.locator(".thumbnail").bounding_box()
    scale = frame["width"] / 84
    for region, drawn in zip(whole.regions, page.locator(".region").all(), strict=True):
        place = [drawn.bounding_box()[axis] - frame[axis] for axis in "xy"]
        assert place == pytest.approx(np.multiply(region.box[:2], scale), abs=1)
    page.close()


def test_a_mixed_map_says_what_to_do_and_that_no_region_decides(whole):
    mixed = replace(whole, rejected=True, reject_reason="mixed", bad_classes=())
    assert "normal" in advice(mixed)
    assert "normal" not in advice(replace(mixed, bad_classes=(whole.label,)))
    assert not advice(replace(mixed, rejected=False, reject_reason=None))
    assert whole.reject_reason == "mixed"
    assert "decides the answer" not in whole.to_html()
