"""The Review tab's work: a queue of images, and labels that are on disk as soon as given."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from partwise.analysis.review.results import ReviewItem
from partwise.analysis.review.tables import read_corrections, write_corrections
from partwise.apps.server.workbench import drafting
from partwise.apps.server.workbench.changes import Learn
from partwise.apps.server.workbench.session import Outcome, Session
from partwise.apps.server.workbench.state import BackgroundJob
from partwise.core.errors import InputError, bad_edit
from partwise.core.files import write_atomically
from partwise.data.decoding import ImageLike, decode
from partwise.data.files import find_images, has_image_suffix
from partwise.data.sources.corrections import full_name
from partwise.data.spec import DataRequest
from partwise.model import bundle_of


class Labelling:
    """The table is read before each change, so that rows written by anyone else are kept."""

    def __init__(self, session: Session) -> None:
        self._session, home = session, session.workbench.home
        self.table, self._uploads = home / "corrections.csv", home / "images"
        try:
            session.update(labels=self._read())
        except InputError as error:  # The service must start all the same.
            session.update(job=BackgroundJob(error=f"The labels can't be read. {error}"))
        # Each image that was labelled, and the label that this replaced.
        self._history: list[tuple[str, str | None]] = [
            (path, None) for path in session.state.labels
        ]

    @property
    def last(self) -> str | None:
        """The image whose label `undo` would take back."""
        return self._history[-1][0] if self._history else None

    def find_doubts(self) -> None:
        workbench = self._session.workbench
        self._find(data=workbench.data, **workbench.read_options)

    def find_new(self) -> None:
        with self._session.locked() as state:
            places = [*self._session.workbench.unlabelled, *filter(Path.exists, [self._uploads])]
            new = [path for path in find_images(places) if full_name(path) not in state.labels]
            if not new:
                message = "No image is waiting for a label. Add some, or serve with --review DIR."
                raise InputError(message, kind="no_images")
            self._find(images=new, skip_bad=True)

    def add_image(self, name: str, content: bytes) -> None:
        """Save an upload, as the table needs a path. The digest in its name prevents clashes."""
        decode(content)
        given, digest = Path(name), hashlib.sha256(content).hexdigest()[:10]
        stem = re.sub(r"[^\w-]+", "-", given.stem)[:40].strip("-") or "image"
        suffix = given.suffix if has_image_suffix(name) else ".png"  # Decoding ignores it.
        self._uploads.mkdir(parents=True, exist_ok=True)
        write_atomically(self._uploads / f"{stem}-{digest}{suffix}", content)

    def item(self, path: str) -> ReviewItem:
        """Look the path up in the queue, so that a request can't read or label any other file."""
        queue = self._session.state.queue
        for item in queue.items if queue else ():
            if full_name(item.path) == path:
                return item
        raise InputError("That image is no longer in the queue.", kind="stale")

    def image(self, item: ReviewItem) -> ImageLike:
        """The item's path, or its pixels if it is a row of a file such as IDX."""
        if Path(item.path).is_file() or not item.path.endswith("]"):
            return item.path
        session = self._session
        bundle, workbench = bundle_of(session.draft(session.state)), session.workbench
        request = DataRequest(workbench.data, **workbench.read_options)
        images = bundle.config.open_data(request, as_training=True)[0].images
        names = [images.name(row) for row in range(len(images))]
        return images.read(names.index(item.path)).pixels

    def give(self, path: str, label: str) -> None:
        if not (label := label.strip()) or not label.isprintable():
            raise InputError("A label is one line of text.", kind="bad_label")
        with self._session.locked():
            self.item(path)
            labels = self._read()
            self._write({**labels, path: label})
            self._history.append((path, labels.get(path)))

    def undo(self) -> None:
        with self._session.locked():
            if not self._history:
                raise bad_edit("There is no label to take back.")
            path, earlier = self._history[-1]
            labels = {**self._read(), path: earlier}
            self._write({image: label for image, label in labels.items() if label is not None})
            self._history.pop()

    def learn(self, version: str | None) -> None:
        with self._session.idle(version) as state:
            if not (labels := self._read()):
                raise bad_edit("There is nothing to learn from yet. Give some labels first.")
            if any(learnt.keys() - labels.keys() for learnt in state.learnt_labels):
                raise bad_edit("The draft has learnt a label that you took back. Undo that step.")
            drafting.apply(self._session, version, (Learn(labels=labels),))

    def _find(self, **arguments: Any) -> None:
        def work() -> Outcome:
            queue = self._session.draft(self._session.state).review(**arguments)
            return lambda _: {"queue": queue}

        self._session.start(work)

    def _read(self) -> dict[str, str]:
        return read_corrections(self.table) if self.table.exists() else {}

    def _write(self, labels: Mapping[str, str]) -> None:
        write_corrections(self.table, labels)
        self._session.update(labels=labels)
