import numpy as np
import pytest
import tifffile
from support import assert_mentions

from partwise.core.console import listening
from partwise.data.decoding import decode
from partwise.data.large import opened
from partwise.data.large.background import find_blank
from partwise.data.large.source import Decoded

SIDE, GLASS = 64, (244, 242, 245)


def surveyed(pixels, tile=SIDE, chosen=None, source=None):
    height, width = pixels.shape[:2]
    corners = [(x, y) for y in range(0, height, tile) for x in range(0, width, tile)]
    boxes = [(x, y, min(x + tile, width), min(y + tile, height)) for x, y in corners]
    return find_blank(source or Decoded(decode(pixels)), boxes, chosen)


def blank_in(*rows, slide=None):
    """Draws each tile as '.' if it is blank and as '#' if it is kept."""
    pixels = np.vstack([np.hstack(row) for row in rows])
    if slide:
        options = {"tile": (SIDE, SIDE), "description": "Aperio |MPP = 0.5", "metadata": None}
        tifffile.imwrite(slide, pixels, **options)
    with opened(slide and str(slide), lambda: decode(pixels)) as source:
        is_blank = surveyed(pixels, source=source).is_blank.reshape(len(rows), -1)
    return " ".join(map("".join, np.where(is_blank, ".", "#")))


def plain(colour=GLASS, noise=3):
    grain = np.random.default_rng(0).normal(0, noise, (SIDE, SIDE, 3))
    return (grain + colour).clip(0, 255).round().astype(np.uint8)


def marked(depth, place=np.s_[32:36, 32:36], **surface):
    pixels = plain(**surface)
    pixels[place] = pixels[place].astype(int) - depth
    return pixels


def tissue():
    return (
        np.random.default_rng(0).integers(20, 240, (16, 16, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    )


def test_glass_may_vary_as_much_as_the_rest_of_its_glass_does():
    dusty, dustier, cell = marked(20), marked(45), marked(200)
    assert blank_in([dusty, dusty, dusty, dustier, cell, tissue()]) == "....##"
    assert blank_in([plain(), plain(), plain(), dustier, cell, tissue()]) == "...###"


def test_on_a_scanners_slide_a_speck_is_dust_unless_it_could_be_a_cell(tmp_path):
    smudge, grit, cell = marked(45, np.s_[32:36, 32:40]), marked(200), marked(200, np.s_[:12, :12])
    row = [plain(), plain(), plain(), smudge, grit, cell, tissue()]
    assert blank_in(row, slide=tmp_path / "a.svs") == ".....##"
    assert blank_in([plain(), plain()], slide=tmp_path / "b.svs") == ".."


@pytest.mark.parametrize("is_slide", [False, True])
def test_pale_tissue_is_not_glass(is_slide, tmp_path):
    membrane, even_stain = marked(40, np.s_[30:32]), plain((235, 210, 230))
    row = [*[marked(20)] * 3, membrane, even_stain, tissue()]
    assert blank_in(row, slide=tmp_path / "a.svs" if is_slide else None) == "...###"


@pytest.mark.parametrize("surface", [{}, {"noise": 0}, {"colour": 8}, {"colour": (40, 65, 85)}])
def test_a_plain_panel_is_not_background(surface):
    good = plain(**surface)
    assert blank_in([good, good, good]) == "###"
    assert blank_in([good, marked(-5, **surface), good]) == "###"


@pytest.mark.parametrize("belt", [plain(90), tissue()])
def test_a_bright_part_on_a_belt_is_not_background(belt):
    assert blank_in([belt] * 4, [belt, plain(), plain(), belt], [belt] * 4) == "#### #### ####"


@pytest.mark.parametrize(("colour", "depth"), [(255, 30), (0, -30)])
@pytest.mark.parametrize("place", [np.s_[31:34, 31:34], np.s_[-1], np.s_[:, -1]])
def test_padding_is_blank_unless_it_has_a_mark(colour, depth, place):
    padding, spoilt = plain(colour, 0), marked(3 * depth, place, colour=colour, noise=0)
    assert blank_in([padding, padding, spoilt, tissue()]) == "..##"


def test_a_dark_field_around_a_specimen_is_blank():
    assert blank_in([plain(5), tissue(), plain(5)]) == ".#."


def test_one_pixel_is_enough_and_shows_no_progress():
    with listening(lambda *step: pytest.fail(f"It reported {step}.")):
        assert surveyed(np.full((1, 1, 3), 255, np.uint8)).is_blank.tolist() == [True]


def test_real_glass_is_blank_and_real_fat_is_not(shared):
    files = sorted((shared / "data/tissue/train").glob("*/*"))
    files = [files[index] for index in np.random.default_rng(0).permutation(400)]
    pieces = np.array([decode(file).pixels for file in files]).reshape(20, 20, 150, 150, 3)
    is_blank = surveyed(pieces.swapaxes(1, 2).reshape(3000, 3000, 3), 150).is_blank
    skipped = [file.parent.name for file, blank in zip(files, is_blank, strict=True) if blank]
    assert set(skipped) == {"empty"}
    assert len(skipped) >= 40  # of 50


def test_a_deep_image_has_one_range_and_one_warning(logged):
    # Alone, the first tile would pass for 8-bit values, and for white.
    pixels = np.repeat(np.float32([[250, 2000, 4000]]), 16, axis=1).repeat(16, axis=0)
    source, is_blank = surveyed(pixels, 16, (0, 4000))
    assert is_blank.tolist() == [False, False, True]
    assert source.read((0, 0, 16, 16)).pixels.max() == 250 / 4000
    assert not logged.text
    surveyed(pixels, 16, None)
    (message,) = logged.messages
    assert_mentions(message, 250, 4000, "`value_range`")
