"""The Review tab's labels, which are on disk as soon as they are given."""

import difflib
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

from partwise.analysis.review.corrections_file import CorrectionsFile
from partwise.apps.server.workbench import drafting
from partwise.apps.server.workbench.changes import Learn
from partwise.apps.server.workbench.session import Session
from partwise.core.errors import InputError, bad_edit
from partwise.core.wording import quoted
from partwise.data.dataset import Correction
from partwise.data.label_sets import joined, labels_in
from partwise.data.names import casefold, find_class
from partwise.data.sources import source_path
from partwise.data.sources.corrections import data_folder
from partwise.data.sources.folder_names import unlabelled_markers
from partwise.model import bundle_of

_NOT_IN_A_LINE = ("Cc", "Cs", "Zl", "Zp")  # Unicode's categories for controls and line breaks


class Given(NamedTuple):
    path: str
    label: str
    earlier: str | None = None  # as `Table.label_of` gave it


class Labelling:
    """The file has the last word. A request says what it expects there, so it may be repeated."""

    def __init__(self, session: Session) -> None:
        workbench, spec = session.workbench, bundle_of(session.served).config.data
        data, table = source_path(workbench.data or spec.source), workbench.home / "corrections.csv"
        self.file = CorrectionsFile(table, data and data_folder(data), spec.table.encoding)
        self._session = session
        self._stamp: tuple[int, ...] | None = None
        self.refresh()
        self._history = [Given(path, label) for path, label in session.state.labels.items()]

    @property
    def last(self) -> Given | None:
        """The latest label that nobody has changed since."""
        labels = self._session.state.labels
        return next((x for x in reversed(self._history) if labels.get(x.path) == x.label), None)

    def refresh(self) -> None:
        """Take in what another server or a spreadsheet has written."""
        with self._session.locked():
            try:
                status = self.file.path.stat()
                stamp: tuple[int, ...] = (status.st_ino, status.st_mtime_ns, status.st_size)
            except OSError:
                stamp = ()
            if stamp == self._stamp:
                return
            self._stamp = stamp
            try:
                self._show(self.file.read())
            except (InputError, OSError) as error:  # All else must work all the same.
                self._session.update(labels_error=f"The labels can't be read. {error}")

    def give(self, path: str, text: str, replaces: str | None, *, adds_class: bool) -> None:
        """`replaces` is the label that the person saw, so that nobody's is overwritten unseen."""
        with self._session.locked():
            self.refresh()
            label = self._spelled(text, adds_class=adds_class)
            with self.file.editing() as table:
                if (earlier := table.label_of(path)) == label:
                    return
                if earlier and earlier != replaces:
                    message = f"Someone has just labelled that image '{earlier}'. To overrule them"
                    raise InputError(f"{message}, give your label again.", kind="stale")
                table.set_label(path, label)
            self._history.append(Given(path, label, earlier))
            self._show(table.corrections())

    def take_back(self, path: str, label: str) -> None:
        with self._session.locked():
            places = [at for at, given in enumerate(self._history) if given[:2] == (path, label)]
            with self.file.editing() as table:
                if not places or table.label_of(path) != label:
                    raise InputError(
                        "Someone has since changed that label, so it was left as it is.",
                        kind="stale",
                    )
                table.set_label(path, self._history[places[-1]].earlier, only=label)
            del self._history[places[-1]]
            self._show(table.corrections())

    def learn(self, version: str | None) -> None:
        with self._session.idle(version) as state:
            if not (corrections := self.file.read()):
                raise bad_edit("There is nothing to learn from yet. Give some labels first.")
            learnt = (row for step in state.steps if step.lesson for row in step.lesson.keys)
            if any(row.path not in corrections for row in learnt):
                raise bad_edit(
                    "The draft has learned from a label that you took back. Undo its “Learn from” "
                    "step, and then learn again."
                )
            groups = {path: row.group for path, row in corrections.items() if row.group}
            learn = Learn(labels=_labels(corrections), groups=groups)
            drafting.apply(self._session, version, (learn,))

    def _spelled(self, text: str, *, adds_class: bool) -> str:
        """As the model or an earlier label spells it. A new class may be a slip: it needs a yes."""
        state = self._session.state
        decision = bundle_of(self._session.draft(state)).decision
        split = labels_in if decision.multi_label else lambda label: [label]
        given = (name for label in set(state.labels.values()) for name in split(label))
        classes = list(dict.fromkeys([*decision.train_classes, *sorted(given)]))
        names = [find_class(name, classes) or name.strip() for name in split(text)]
        new = [name for name in names if name not in classes]
        if not all(map(_is_one_line, new)):
            raise InputError("A label must be one line of text.", kind="bad_label")
        if markers := unlabelled_markers([*classes, *new]).intersection(new):
            message = f"{quoted(markers)} means no label, and can't be a class. Skip the image."
            raise InputError(message, kind="bad_label")
        if new and not adds_class:
            by_fold = {casefold(name): name for name in classes}
            close = (difflib.get_close_matches(casefold(name), by_fold, n=1) for name in new)
            meant = [by_fold[fold] for folds in close for fold in folds]
            hint = f", but there is {quoted(meant)}" if meant else ""
            raise InputError(f"There is no class {quoted(new)}{hint}.", kind="new_class")
        return joined(dict.fromkeys(names)) if decision.multi_label else names[0]

    def _show(self, corrections: Mapping[str, Correction]) -> None:
        state, labels = self._session.state, _labels(corrections)
        if labels != state.labels or state.labels_error:
            self._session.update(labels=labels, labels_error=None)


def _labels(corrections: Mapping[str, Correction]) -> dict[str, str]:
    return {path: row.label for path, row in corrections.items()}


def _is_one_line(name: str) -> bool:
    kinds = set(map(unicodedata.category, name))
    return kinds.isdisjoint(_NOT_IN_A_LINE) and not kinds <= {"Cf", "Zs"}  # Those are invisible.
