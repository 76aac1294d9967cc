import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat
from support import refused, shapes

import partwise
from partwise.data.sources import open_dataset
from partwise.data.sources.options import TableOptions


def coloured(each, seed=0):
    images, labels = shapes(each, seed=seed, side=32)
    return np.stack([images, images // 2, images // 4], -1), labels


@pytest.fixture
def svhn(tmp_path):
    for seed, split in enumerate(("train", "test", "extra")):
        images, _ = coloured(12, seed)
        arrays = {"X": np.moveaxis(images, 0, 3), "y": np.repeat([[10], [1], [2]], 12, 0)}
        savemat(tmp_path / f"{split}_32x32.mat", arrays)
    return tmp_path


@pytest.fixture
def celeba(tmp_path):
    (tmp_path / "img_align_celeba").mkdir()
    rows, splits = ["36", "Eyeglasses Male Young "], []
    for index, (image, label) in enumerate(zip(*coloured(12), strict=True)):
        name = f"{index + 1:06}.jpg"
        Image.fromarray(image).resize((178, 218)).save(tmp_path / "img_align_celeba" / name)
        rows.append(f"{name} -1 {' 1' if label == 'ring' else '-1'} {index % 2 * 2 - 1:2}")
        splits.append(f"{name} {max(0, index % 6 - 3)}")
    (tmp_path / "list_attr_celeba.txt").write_bytes("\r\n".join(rows).encode())
    (tmp_path / "list_eval_partition.txt").write_text("\n".join(splits))
    return tmp_path


def test_svhn_calls_zero_ten_and_keeps_images_last(svhn):
    dataset = open_dataset(svhn)
    assert dataset.classes == ("0", "1", "2")
    assert (len(dataset.rows("train")), len(dataset.rows("test"))) == (36, 36)
    assert np.array_equal(dataset.images.read(5).pixels, coloured(12)[0][5])
    assert "extra_32x32.mat" in dataset.problems[0].message


def test_a_cut_or_foreign_mat_file_is_refused(svhn):
    path = svhn / "train_32x32.mat"
    path.write_bytes(path.read_bytes()[:5000])
    with refused("bad_array", path):
        open_dataset(svhn)
    savemat(path, {"other": np.zeros(3)})
    with refused("bad_array", path, "height × width × 3"):
        open_dataset(svhn)


def test_celeba_has_one_attribute_as_its_label_and_the_rest_as_columns(celeba):
    dataset = open_dataset(celeba)
    assert dataset.classes == ("Male", "not Male")
    assert dataset.labels.tolist() == [1] * 24 + [0] * 12
    assert list(dataset.columns) == ["Eyeglasses", "Young"]
    assert dataset.splits[3:6].tolist() == ["train", "validation", "test"]
    assert open_dataset(celeba, options=TableOptions(label_column="young")).classes[1] == "Young"


@pytest.mark.parametrize(
    ("old", "new", "fact"),
    [
        (b"36\r", b"40\r", "40 images"),
        (b"02.jpg -1", b"02.jpg", "line 4"),
        (b"Male", b"Tall", "'Male'"),
    ],
)
def test_a_damaged_attribute_list_is_refused(celeba, old, new, fact):
    path = celeba / "list_attr_celeba.txt"
    path.write_bytes(path.read_bytes().replace(old, new))
    with refused("bad_table", path, fact):
        open_dataset(celeba)


@pytest.mark.parametrize(("name", "side", "concepts"), [("svhn", 32, 4), ("celeba", 64, 8)])
def test_their_recipes_train(request, name, side, concepts):
    options = {"recipe": f"icaps-{name}", "epochs": 8, "settings": {"width": 2, "batch_size": 8}}
    info = partwise.train(request.getfixturevalue(name), method="icaps", **options).info
    assert (info.image_size, info.settings["concepts"]) == ((side, side), concepts)
    assert info.accuracy > 0.7
