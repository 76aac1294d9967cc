import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
from PIL import Image
from support import FIXTURES

import partwise
from partwise.data.picture import REDUCE_ABOVE
from partwise.inference.watching import PATIENCE, Watcher

MODEL = FIXTURES / "format-2/edited.onnx"
RING, BAR = ((FIXTURES / f"images/{name}.png").read_bytes() for name in ("ring", "bar"))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "line").mkdir()
    return tmp_path / "line"


@pytest.fixture
def look(folder):
    """Looks once a second on a clock of its own, and gives the name of each answer."""
    watcher, clock = Watcher([folder], REDUCE_ABOVE), count()

    def outcome(image):
        try:
            return Path(image.decode().name).name
        except partwise.ImageError as error:
            return f"{Path(image.path).name}: {error.kind}"

    def look(seconds=3):
        return [outcome(image) for _ in range(seconds) for image in watcher.finished(next(clock))]

    return look


def test_old_and_new_images_come_once_each_in_the_order_of_their_times(folder, look):
    for age, name in enumerate(["a.png", "b.png"]):
        (folder / name).write_bytes(RING)
        os.utime(folder / name, (0, 100 - age))
    assert look() == ["b.png", "a.png"]
    (folder / "night/camera").mkdir(parents=True)
    for name in ("night/camera/c.png", "notes.txt", ".d.png"):
        (folder / name).write_bytes(RING)
    assert look() == ["c.png"]
    assert look() == []


def test_an_image_waits_while_it_grows_and_while_its_writer_pauses(folder, look):
    for end in (0, 10, 100):
        (folder / "a.png").write_bytes(RING[:end])
        assert look(5) == []
    for end in (-4, None):  # Without its last checksum, it could be read already.
        (folder / "a.png").write_bytes(RING[:end])
        assert look(1) == []
    assert look() == ["a.png"]


def test_a_jpeg_that_was_given_its_length_first_waits_for_its_content(folder, look):
    Image.effect_noise((64, 64), 50).save(path := folder / "a.jpg")
    whole = path.read_bytes()
    path.write_bytes(whole[:1000].ljust(len(whole), b"\0"))
    assert look(5) == []
    path.write_bytes(whole + bytes(100))  # as some cameras pad theirs
    assert look() == ["a.jpg"]


def test_an_image_that_is_removed_too_soon_is_named(folder, look, logged):
    for name in ("lost.png", "part.png"):
        (folder / name).write_bytes(RING[:100])
    assert look(1) == []
    (folder / "part.png").rename(folder / "whole.png").write_bytes(RING)
    (folder / "lost.png").unlink()
    assert look() == ["whole.png"]
    assert logged.messages == [f"{folder / 'lost.png'} was removed before it could be read."]


def test_a_broken_image_is_reported_once_and_answered_if_it_is_mended(folder, look):
    (folder / "a.png").write_bytes(RING[:100])
    assert look(3 * int(PATIENCE)) == ["a.png: damaged"]
    (folder / "a.png").write_bytes(RING)
    assert look() == ["a.png"]


def test_only_a_new_picture_is_new(folder, look):
    (folder / "a.png").write_bytes(RING[:-4])
    assert look() == ["a.png"]
    (folder / "a.png").write_bytes(RING)
    assert look() == []
    (folder / "done").mkdir()
    moved = (folder / "a.png").rename(folder / "done/b.png")
    assert look() == []
    moved.write_bytes(BAR)
    assert look() == ["b.png"]
    shutil.copy2(moved, folder / "copy.png")
    assert look() == ["copy.png"]


def test_a_folder_that_drops_out_repeats_nothing(folder, look, logged):
    (folder / "a.png").write_bytes(RING)
    assert look() == ["a.png"]
    away = folder.rename(folder.with_name("away"))
    assert look() == []
    assert logged.text.count("Can't list") == 1
    (away / "b.png").write_bytes(RING)
    away.rename(folder)
    assert look() == ["b.png"]


def test_it_follows_only_folders(run):
    refusal = run("predict", MODEL, FIXTURES / "images/ring.png", "--watch", status=2)
    assert "--watch follows folders" in refusal.stderr
    assert not refusal.stdout


def test_the_command_prints_each_row_at_once_into_a_pipe(folder):
    command = [sys.executable, "-m", "partwise", "predict", MODEL, folder, "--watch"]
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            assert process.stdout.readline().startswith("path,label")
            for name in ("a.png", "b.png"):
                (folder / name).write_bytes(RING)
                assert process.stdout.readline().startswith(f"{folder / name},cross,")
        finally:
            process.terminate()
        assert process.stdout.read() == ""
