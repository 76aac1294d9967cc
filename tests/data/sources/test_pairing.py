from dataclasses import replace

import pytest

from partwise.data.marks import Annotation
from partwise.data.sources.annotations.pairing import pair


@pytest.mark.parametrize("above", ["home", "scratch"])
def test_a_folder_above_the_data_is_no_clue(above, tmp_path):
    top = tmp_path / above
    mask = Annotation.of_mask(top / "masks/scratch/001.png")

    def paired(*names):
        images = [str(top / "images" / name) for name in names]
        labels = [name.split("/")[0] for name in names]
        return pair([mask], top / "masks", images, labels).by_image

    assert list(paired("good/001.png", "scratch/001.png")) == [str(top / "images/scratch/001.png")]
    assert not paired("dent/001.png", "scratch/002.png")


@pytest.mark.parametrize("is_mask", [True, False], ids=["masks", "COCO"])
def test_an_annotation_for_a_missing_folder_never_takes_a_namesake(is_mask, tmp_path):
    def annotation(name):
        mask = Annotation.of_mask(tmp_path / "masks" / name)
        return mask if is_mask else replace(mask, file=tmp_path / "masks/all.json", image=name)

    here, lost = annotation("monday/1.png"), annotation("tuesday/2.png")
    images = [str(tmp_path / "images/monday" / name) for name in ("1.png", "2.png")]
    pairing = pair([here, lost], tmp_path / "masks", images)
    assert (pairing.by_image, pairing.strays) == ({images[0]: [here]}, [lost])
