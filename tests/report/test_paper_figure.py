from dataclasses import replace
from xml.etree import ElementTree

import pytest
from support import refused, shapes

import partwise
from partwise.report.paper_figure import figure_file

IMAGE = shapes(1, seed=3)[0][0]


def test_a_figure_has_crops_and_rows_that_add_up(any_model):
    explanation = partwise.load(any_model).explain(IMAGE)
    (axes,) = explanation.to_figure(items=2).axes
    texts = [text.get_text().replace("−", "-") for text in axes.texts]
    *rows, gap = (float(text) for text in texts if text.startswith(("+", "-")))
    assert sum(rows) == pytest.approx(gap, abs=0.002)
    assert gap == pytest.approx(explanation.margin, abs=0.0005)
    assert len(axes.images) >= 1 + 2 * 4


@pytest.mark.filterwarnings("error:Glyph")
def test_names_stay_text_and_on_the_sheet(patch_model):
    explanation = partwise.load(patch_model).explain(IMAGE)
    name = "$\\nosuch{$ <b> 裂纹 \U0010fffd" + "long" * 50
    evidence = tuple(replace(item, name=name) for item in explanation.evidence)
    figure = replace(explanation, evidence=evidence).to_figure()
    assert ElementTree.fromstring(figure_file(figure, "svg")).tag.endswith("svg")
    assert max(text.get_window_extent().x1 for text in figure.axes[0].texts) <= figure.bbox.x1


@pytest.mark.parametrize("items", [0, 11])
def test_the_number_of_items_is_checked(patch_model, items):
    with refused("bad_setting", "`items`", items):
        partwise.load(patch_model).explain(IMAGE).to_figure(items)
