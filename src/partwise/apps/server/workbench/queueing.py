"""The images that the Review tab offers for labelling."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from partwise.analysis.review.held_out import key_of
from partwise.analysis.review.results import Review, ReviewItem
from partwise.analysis.review.review import review_images
from partwise.apps.server.workbench.lessons import TrainingData
from partwise.apps.server.workbench.session import Outcome, Session
from partwise.apps.server.workbench.state import Found, State
from partwise.core.errors import InputError
from partwise.core.files import write_atomically
from partwise.core.wording import counted
from partwise.data.decoding import ImageLike
from partwise.data.files import find_images, has_image_suffix
from partwise.data.sources.corrections import full_name
from partwise.inference.inputs import Pending, pending_images
from partwise.model import bundle_of
from partwise.training.devices import join_processes

_ADDED = "You added this image."


class Queue:
    """An image that a person adds is never weighed against others: it goes in first, at once."""

    def __init__(self, session: Session) -> None:
        self._session, self._data = session, TrainingData(session.workbench)
        self._uploads = session.workbench.home / "images"

    def find_doubts(self) -> None:
        workbench = self._session.workbench

        def doubts(state: State) -> tuple[Sequence[ReviewItem], Found]:
            model = self._session.draft(state)
            review = model.review(data=workbench.data, **workbench.read_options)
            return review.items, _found(review)

        self._find(doubts)

    def find_new(self) -> None:
        pool = self._unlabelled(self._session.workbench.unlabelled)
        uploads = self._unlabelled(filter(Path.exists, [self._uploads]))
        if not (pool or uploads):
            message = "No image is waiting for a label. Add some, or serve with --review DIR."
            raise InputError(message, kind="no_images")

        def new(state: State) -> tuple[Sequence[ReviewItem], Found]:
            self._data = TrainingData(self._session.workbench)
            added = list(self._items(uploads, _ADDED))
            waiting = f"{counted(len(added), 'image')} that you added can be labelled."
            if not pool:
                return added, Found(waiting)
            bundle = bundle_of(self._session.draft(state))
            images = pending_images(pool, bundle.config.preprocessing.reduce_above)
            processes, tests = join_processes(str(bundle.processes.device)), self._data.test_keys
            review = review_images(bundle, images, None, processes, skip_bad=True, test_keys=tests)
            return [*added, *review.items], _found(review, waiting if added else "")

        self._find(new)

    def add(self, name: str, content: bytes) -> str:
        """Save an upload, as the table needs a path, and give that path."""
        bundle, path = (
            bundle_of(self._session.draft(self._session.state)),
            self._place(name, content),
        )
        key = key_of(pending_images(content, bundle.config.preprocessing.reduce_above)[0])
        if key in self._data.test_keys:
            message = "This is one of the model's test images, which must stay out of training."
            raise InputError(message, kind="test_image")
        if (
            bundle.history.knows(np.array(key))
            and full_name(path) not in self._session.state.labels
        ):
            raise InputError("The model has already been given this image.", kind="known_image")
        if (known := self._same_file(content)) is None:  # No file may get a second label.
            with self._session.locked():  # Of two writes to one path at once, the first may fail.
                self._uploads.mkdir(parents=True, exist_ok=True)
                write_atomically(path, content)
            known = full_name(path)
        self._put_first([self._item(known, _ADDED)])
        return known

    def bring_back(self, path: str) -> None:
        """Show an image whose label was taken back, unless it is gone."""
        if all(item.path != path for item in self._session.state.queue):
            self._put_first(list(self._items([path], "Its label was taken back.")))

    def item(self, path: str) -> ReviewItem:
        """Look the path up in the queue, so that a request can't read or label any other file."""
        for item in self._session.state.queue:
            if item.path == path:
                return item
        raise InputError("That image is no longer in the queue.", kind="stale")

    def image(self, path: str) -> Pending:
        return self._data.image(self.item(path).path)

    def as_input(self, path: str) -> ImageLike:
        """A file's path, or the pixels of a row of an array."""
        image = self._data.image(path)
        return path if Path(path).is_absolute() else image.decode().pixels

    def _find(self, search: Callable[[State], tuple[Sequence[ReviewItem], Found]]) -> None:
        before = self._session.state

        def work() -> Outcome:
            items, found = search(before)
            named = [replace(item, path=full_name(item.path)) for item in items]

            def outcome(state: State) -> dict[str, object]:
                added_meanwhile = [item for item in state.queue if item not in before.queue]
                return {"queue": _each_once([*added_meanwhile, *named]), "found": found}

            return outcome

        self._session.start(work)

    def _unlabelled(self, places: Iterable[Path]) -> list[str]:
        names = map(full_name, find_images(places))
        return [name for name in names if name not in self._session.state.labels]

    def _same_file(self, content: bytes) -> str | None:
        """Among the images that are labelled or waiting."""
        state = self._session.state
        for name in (*state.labels, *(item.path for item in state.queue)):
            with suppress(OSError):
                if Path(name).stat().st_size == len(content) and Path(name).read_bytes() == content:
                    return name
        return None

    def _place(self, name: str, content: bytes) -> Path:
        """The digest in its name prevents clashes, and finds the same file under another name."""
        given, digest = Path(name), hashlib.sha256(content).hexdigest()[:10]
        stem = re.sub(r"[^\w-]+", "-", given.stem)[:40].strip("-") or "image"
        suffix = given.suffix if has_image_suffix(name) else ".png"  # Decoding ignores it.
        return next(self._uploads.glob(f"*-{digest}.*"), self._uploads / f"{stem}-{digest}{suffix}")

    def _item(self, path: str, message: str) -> ReviewItem:
        (answer,) = self._session.draft(self._session.state).predict([self.as_input(path)])
        return ReviewItem(path, "added", None, answer.label, answer.confidence, message)

    def _items(self, paths: Iterable[str], message: str) -> Iterator[ReviewItem]:
        for path in paths:
            with suppress(InputError):
                yield self._item(path, message)

    def _put_first(self, items: Sequence[ReviewItem]) -> None:
        """Behind the others that were added, so that a batch keeps its order."""
        with self._session.locked() as state:
            added = [item for item in state.queue if item.reason == "added"]
            self._session.update(queue=_each_once([*added, *items, *state.queue]))


def _found(review: Review, more: str = "") -> Found:
    skipped = tuple(failure.error.message for failure in review.skipped)
    return Found(f"{more} {review.summary}".strip(), skipped)


def _each_once(items: Iterable[ReviewItem]) -> tuple[ReviewItem, ...]:
    return tuple({item.path: item for item in items}.values())
