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
