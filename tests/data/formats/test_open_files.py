import gzip
import io
import os
import tempfile
import zipfile

import numpy as np
import pytest
from image_files import tiff
from PIL import Image
from support import refused

from partwise.core.errors import ImageError
from partwise.data.decoding import decode
from partwise.data.images import ListedImages


@pytest.fixture
def data(scene):
    return tiff(scene(), compression="lzw")  # libtiff would read this by descriptor.


def test_open_files_of_every_kind_read_as_their_bytes(tmp_path, scene, data):
    (tmp_path / "x").write_bytes(data)
    (tmp_path / "x.gz").write_bytes(gzip.compress(data))
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        archive.writestr("x", data)
    with (
        (tmp_path / "x").open("rb") as plain,
        gzip.open(tmp_path / "x.gz") as gzipped,
        zipfile.ZipFile(tmp_path / "x.zip") as archive,
        archive.open("x") as member,
        tempfile.SpooledTemporaryFile() as just_written,
    ):
        just_written.write(data)
        for file in (plain, gzipped, member, just_written, io.BytesIO(data)):
            position = file.tell()
            np.testing.assert_array_equal(decode(file).pixels, scene())
            assert file.tell() == position
        assert decode(plain).name == str(tmp_path / "x")


def test_a_pipe_in_a_data_set_can_be_read_again(scene):
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as file:
        Image.fromarray(scene(size=(8, 8))).save(file, "PNG")
    with os.fdopen(reading, "rb") as file:
        images = ListedImages([file])
        assert images.shape(0) == (8, 8, 3)
        np.testing.assert_array_equal(images.read(0).pixels, scene(size=(8, 8)))


def test_a_file_that_cannot_be_read_says_why(tmp_path, data):
    (path := tmp_path / "x").write_bytes(data)
    for mode, cause in (("r", "text"), ("ab", "writing")):
        with path.open(mode) as file, refused("not_an_image", cause, "'rb'", error=ImageError):
            decode(file)
    with refused("not_an_image", "closed", error=ImageError):
        decode(file)
    with Image.open(path) as unloaded:
        pass
    with refused("not_an_image", "load()", error=ImageError):
        decode(unloaded)
