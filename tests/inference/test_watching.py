"""Cameras write to the real file system. The test sets the clock, so speed doesn't matter."""

import io
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import FIXTURES, assert_mentions

import partwise
from partwise.data.picture import REDUCE_ABOVE
from partwise.inference.watching import buffer, capture, decoded, watcher
from partwise.inference.watching.versions import PATIENCE, STEADY

MODEL = FIXTURES / "format-2/edited.onnx"
RING, BAR = ((FIXTURES / f"images/{name}.png").read_bytes() for name in ("ring", "bar"))
BUDGETS = ("FIRST_LISTING", "LISTING", "LISTING_WITH_EVENTS", "RECENT_FILES", "ALL_FILES")

with_events = pytest.mark.parametrize("line", ["events"], indirect=True)
without_events = pytest.mark.parametrize("line", ["share"], indirect=True)


def frame(number, suffix="png", **options):
    """Noise, with the frame's number as the grey of its corner."""
    pixels = np.random.default_rng(number).integers(1, 256, (48, 48), np.uint8)
    pixels[:16, :16] = 4 * number
    kind = Image.registered_extensions()[f".{suffix}"]
    Image.fromarray(pixels).save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def overwrite(folder, number, suffix):
    (path := folder / f"latest.{suffix}").write_bytes(frame(number, suffix))
    return path


def rename_onto(folder, number, suffix):
    (folder / "next.part").write_bytes(frame(number, suffix))
    return (folder / "next.part").replace(folder / f"latest.{suffix}")


def rename_an_image_onto(folder, number, suffix):
    (folder / f"next.{suffix}").write_bytes(frame(number, suffix))
    return (folder / f"next.{suffix}").replace(folder / f"latest.{suffix}")


def ring(folder, number, suffix):
    (path := folder / f"{number % 4}.{suffix}").write_bytes(frame(number, suffix))
    return path


def keep_only_the_last(folder, number, suffix):
    """Most file systems give the new file the old one's inode."""
    (folder / f"{number - 1}.{suffix}").unlink(missing_ok=True)
    (path := folder / f"{number}.{suffix}").write_bytes(frame(number, suffix))
    return path


CAMERAS = [overwrite, rename_onto, rename_an_image_onto, ring, keep_only_the_last]


class Line:
    """A watched folder, whose model is busy until `answers` is called."""

    def __init__(self, folder, logged):
        self.folder, self.logged, self.now = folder, logged, 0.0
        self.watcher, self._times = watcher.Watcher([folder]), count(1)

    def look(self, times=3, every=2 * STEADY):
        for _ in range(times):
            self.now += every
            self.watcher.look(self.now)

    def shoot(self, camera, number, suffix="png"):
        """A frame, with a time of its own however fast the test runs."""
        os.utime(camera(self.folder, number, suffix), ns=(0, 10**18 + next(self._times) * 10**6))

    def pictures(self):
        self.look()
        while captured := self.watcher.buffer.pop(timeout=0):
            if image := decoded(captured, REDUCE_ABOVE, self.watcher.losses):
                try:
                    yield image.decode()
                except partwise.ImageError as error:
                    yield f"{Path(image.path).name}: {error.kind}"
            self.look(1, every=0)

    def answers(self):
        return [Path(getattr(picture, "name", picture)).name for picture in self.pictures()]

    def numbers(self):
        return [round(picture.pixels[:8, :8].mean() / 4) for picture in self.pictures()]

    def lost(self):
        self.look(4, every=1)
        warnings = (record for record in self.logged.records if record.module == "losses")
        return sum(int(record.args[0].split()[0]) for record in warnings)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "line").mkdir()
    return tmp_path / "line"


@pytest.fixture(params=["events", "share"])
def line(request, folder, logged, monkeypatch):
    if request.param == "share":
        monkeypatch.setitem(sys.modules, "inotify_simple", None)
    else:
        pytest.importorskip("inotify_simple", reason="needs Linux's file events")
    for budget in BUDGETS:
        monkeypatch.setattr(watcher, budget, np.inf)
    with closing((line := Line(folder, logged)).watcher):
        yield line


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp"])
@pytest.mark.parametrize("camera", CAMERAS)
def test_each_frame_is_kept_while_the_model_is_busy(line, camera, suffix):
    line.look()
    for number in range(12):
        line.shoot(camera, number, suffix)
        line.look(2)
    assert line.numbers() == list(range(12))
    assert line.lost() == 0


def test_the_same_picture_written_again_is_another_frame(line):
    for _ in range(3):
        line.shoot(overwrite, 7, "jpg")
        line.look()
    assert line.numbers() == [7] * 3


@with_events
@pytest.mark.parametrize("camera", CAMERAS)
def test_frames_that_come_and_go_between_two_looks_are_counted(line, camera):
    line.look()
    for number in range(20):
        line.shoot(camera, number)
    kept = 4 if camera is ring else 1
    assert sorted(line.numbers()) == list(range(20 - kept, 20))
    assert line.lost() == 20 - kept


@pytest.mark.parametrize("camera", CAMERAS)
def test_memory_is_bounded_and_what_overflows_is_counted(line, camera, monkeypatch):
    monkeypatch.setattr(buffer, "CAPACITY", 3 * (len(frame(0, "bmp")) + buffer.OVERHEAD))
    line.look()
    for number in range(20):
        line.shoot(camera, number, "bmp")
        line.look()
    assert len(line.watcher.buffer) == 3
    on_disk = 4 if camera is ring else 1
    assert sorted(line.numbers()) == [0, 1, 2, *range(20 - on_disk, 20)]
    assert line.lost() == 20 - 3 - on_disk


def test_frames_that_do_not_fit_wait_on_disk_in_order(line, monkeypatch):
    monkeypatch.setattr(buffer, "CAPACITY", 1)
    line.look()
    for number in range(6):
        (line.folder / f"{9 - number}.png").write_bytes(frame(number))
        line.look()
    os.utime(line.folder / "5.png", (0, 1000))  # as a copy is given its source's time
    assert line.numbers() == list(range(6))
    assert line.lost() == 0


@without_events
def test_frames_of_one_size_within_one_tick_of_a_coarse_clock_are_told_apart(line):
    for number in range(4):
        os.utime(overwrite(line.folder, number, "bmp"), (0, 1000))
        line.look()
    assert line.numbers() == list(range(4))


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tif", "webp"])
def test_a_frame_waits_while_it_grows_and_while_its_writer_pauses(line, suffix):
    line.shoot(overwrite, 1, suffix)
    assert line.numbers() == [1]
    whole = frame(2, suffix)
    with (line.folder / f"latest.{suffix}").open("wb", buffering=0) as file:
        for piece in (whole[:10], whole[10:1000], whole[1000:-20]):
            file.write(piece)
            line.look(2, every=1)
            assert line.answers() == []
        file.write(whole[-20:])
    assert line.numbers() == [2]
    assert line.lost() == 0


def test_a_frame_may_be_written_in_several_sittings(line):
    thumbnail = b"\xff\xd8\xff\xda\0\2\xff\xd9"
    whole = frame(3, "jpg", comment=thumbnail)
    cut = whole.index(thumbnail) + len(thumbnail)
    for piece in (b"", whole[:cut], whole[cut:900], whole[900:]):
        assert line.answers() == []
        with (line.folder / "a.jpg").open("ab") as file:
            file.write(piece)
    assert line.numbers() == [3]
    assert line.lost() == 0


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp"])
def test_a_file_that_was_given_its_length_first_waits_for_its_content(line, suffix):
    line.look()
    whole = frame(5, suffix)
    with (line.folder / f"a.{suffix}").open("wb", buffering=0) as file:
        file.truncate(len(whole))
        file.write(whole[:1200])
        assert line.answers() == []
        file.write(whole[1200:])
    os.utime(file.name, ns=(0, 1))
    assert line.numbers() == [5]
    assert line.lost() == 0


@pytest.mark.parametrize(
    ("line", "suffix"), [("events", "bmp"), ("events", "jpg"), ("share", "jpg")], indirect=["line"]
)
def test_half_a_frame_on_top_of_the_last_one_is_not_answered(line, suffix):
    line.shoot(overwrite, 1, suffix)
    assert line.numbers() == [1]
    with (line.folder / f"latest.{suffix}").open("r+b", buffering=0) as file:
        file.write(frame(2, suffix)[:1200])
        assert line.answers() == []
        file.write(frame(2, suffix)[1200:])
    os.utime(file.name, ns=(0, 1))
    assert line.numbers() == [2]


@with_events
def test_half_a_frame_on_top_of_one_that_was_missed_is_not_answered(line):
    line.look()
    line.shoot(overwrite, 1, "jpg")
    with (line.folder / "latest.jpg").open("r+b", buffering=0) as file:
        file.write(frame(2, "jpg")[:1200])
        assert line.answers() == []
        file.write(frame(2, "jpg")[1200:])
    assert (line.numbers(), line.lost()) == ([2], 1)


@with_events
def test_a_frame_is_counted_if_its_truncation_shows_before_the_event(line, tmp_path):
    line.look()
    line.shoot(overwrite, 1)
    os.link(line.folder / "latest.png", tmp_path / "unwatched")
    (tmp_path / "unwatched").write_bytes(b"")
    line.look()
    line.shoot(overwrite, 2)
    assert (line.numbers(), line.lost()) == ([2], 1)


@with_events
def test_a_camera_that_never_closes_its_file_is_found_out(line):
    line.look()
    with (line.folder / "latest.bmp").open("wb", buffering=0) as file:
        for number in range(20):
            file.seek(0)
            file.write(frame(number, "bmp"))
            line.look(2, every=PATIENCE / 20)
    numbers = line.numbers()
    assert numbers == list(range(20 - len(numbers), 20))
    assert 0 < line.lost() == 20 - len(numbers) < 15


def test_old_images_come_oldest_first_and_other_files_never(line):
    for age, name in enumerate(["a.png", "b.png"]):
        (line.folder / name).write_bytes(RING)
        os.utime(line.folder / name, (0, 100 - age))
    assert line.answers() == ["b.png", "a.png"]
    (line.folder / "night/camera").mkdir(parents=True)
    for name in ("night/camera/c.png", "notes.txt", ".d.png", "IM0001"):
        (line.folder / name).write_bytes(RING)
    assert sorted(line.answers()) == ["IM0001", "c.png"]
    assert line.answers() == []


def test_a_new_frame_does_not_wait_for_many_old_images(line, monkeypatch):
    for number in range(200):
        (line.folder / f"old-{number}.png").write_bytes(RING)
    line.shoot(overwrite, 0)
    os.utime(line.folder / "latest.png", (0, time.time() + 10.5))
    line.look()
    for budget in BUDGETS:  # One step of each pass in a look, so no pass over all files ends.
        monkeypatch.setattr(watcher, budget, -1)
    line.shoot(overwrite, 1)
    line.look(capture.RECENT + 1)
    answers = line.answers()
    assert answers.index("latest.png") == capture.OLD_AHEAD
    assert len(answers) == len(set(answers)) == 201
    assert line.lost() == 1


def test_an_image_that_is_removed_too_soon_is_named_though_its_inode_is_reused(line):
    line.look()
    (line.folder / "lost.png").write_bytes(frame(1)[:1000])
    (line.folder / "part.png").write_bytes(frame(2)[:1000])
    line.look()
    with (line.folder / "part.png").rename(line.folder / "whole.png").open("ab") as file:
        file.write(frame(2)[1000:])
    (line.folder / "lost.png").unlink()
    (line.folder / "next.png").write_bytes(frame(3))
    assert sorted(line.answers()) == ["next.png", "whole.png"]
    assert line.lost() == 1
    (message,) = line.logged.messages
    assert str(line.folder / "lost.png") in message


@without_events
def test_a_new_picture_with_an_old_files_inode_size_and_time_is_no_rename(line):
    os.utime(path := overwrite(line.folder, 1, "bmp"), ns=(0, 1))
    assert line.numbers() == [1]
    (path := path.rename(line.folder / "next.bmp")).write_bytes(frame(2, "bmp"))
    os.utime(path, ns=(0, 1))
    assert line.numbers() == [2]


def test_a_broken_image_is_reported_once_and_answered_if_it_is_mended(line):
    (line.folder / "a.png").write_bytes(RING[:100])
    line.look(3, every=PATIENCE)
    assert line.answers() == ["a.png: damaged"]
    (line.folder / "a.png").write_bytes(RING)
    assert line.answers() == ["a.png"]


def test_tags_and_renames_give_no_second_row(line):
    (line.folder / "a.jpg").write_bytes(frame(1, "jpg"))
    assert line.answers() == ["a.jpg"]
    (line.folder / "a.jpg").write_bytes(frame(1, "jpg", comment="checked"))
    assert line.answers() == []
    (line.folder / "done").mkdir()
    moved = (line.folder / "a.jpg").rename(line.folder / "done/b.jpg")
    assert line.answers() == []
    moved = moved.parent.rename(line.folder / "filed") / moved.name
    assert line.answers() == []
    moved.write_bytes(frame(2, "jpg"))
    assert line.answers() == ["b.jpg"]
    shutil.copy2(moved, line.folder / "copy.jpg")
    assert line.answers() == ["copy.jpg"]
    assert line.lost() == 0


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_a_share_that_drops_out_repeats_and_loses_nothing(line, leaves_mount_point):
    (line.folder / "day").mkdir()
    (line.folder / "day/a.png").write_bytes(RING)
    (line.folder / "slow.png").write_bytes(BAR[:100])
    assert line.answers() == ["a.png"]
    away = line.folder.rename(line.folder.with_name("away"))
    if leaves_mount_point:
        line.folder.mkdir()
    assert line.lost() == 0
    (away / "slow.png").write_bytes(BAR)
    shutil.rmtree(line.folder, ignore_errors=True)
    shutil.copytree(away, line.folder)  # Mounted again, it may have other inodes.
    assert line.answers() == ["slow.png"]
    assert line.lost() == 0
    (message,) = line.logged.messages
    assert str(line.folder) in message


def test_a_file_that_is_too_large_to_copy_is_read_in_its_turn(line, monkeypatch):
    monkeypatch.setattr(capture, "LARGEST_COPIED", 100)
    line.look()
    for number in range(2):
        line.shoot(overwrite, number)
        line.look(2, every=PATIENCE)
    assert line.watcher.buffer.size == 2 * buffer.OVERHEAD
    assert line.numbers() == [1]
    assert line.lost() == 1


def test_stopping_says_what_is_left(line):
    line.shoot(overwrite, 1)
    line.look()
    line.watcher.close()
    (message,) = line.logged.messages
    assert "1 frame" in message
    line.watcher.buffer.pop(timeout=0)


def test_frames_are_captured_while_the_caller_holds_a_result(folder, monkeypatch):
    add, captured = buffer.Buffer.add, threading.Semaphore(0)
    monkeypatch.setattr(buffer.Buffer, "add", lambda *given: (add(*given), captured.release()))
    model = partwise.load(MODEL)
    results = model.predict_each(folder, watch=True)
    frames = [RING, BAR, RING, frame(1)]
    for content in frames:
        (folder / "latest.png").write_bytes(content)
        assert captured.acquire(timeout=60)
    assert [next(results).scores for _ in frames] == [
        pytest.approx(expected.scores, abs=1e-5) for expected in model.predict(frames)
    ]


def test_it_follows_only_folders(run):
    refusal = run("predict", MODEL, FIXTURES / "images/ring.png", "--watch", status=2)
    assert_mentions(refusal.stderr, "--watch", "ring.png")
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
