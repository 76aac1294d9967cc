"""Applying an edit to a CBC, and in the same way to the folds' models that calibrate it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from partwise.core.errors import bad_edit
from partwise.core.examples import Examples
from partwise.core.method import PartChanges, Weights
from partwise.core.wording import argument
from partwise.methods.cbc.editing.draft import Draft
from partwise.methods.cbc.editing.refitting import Fitter, refitted

SAME_COMPONENT = 0.8  # The cosine from which a retrained component is still the old one.
UNTOUCHED_WITHIN = 0.01  # of a class's total weight


@dataclass(frozen=True)
class CBCReshaping:
    """`changes` name components by their ids in `original`. `next_id` is the first unused id."""

    original: Draft
    changes: PartChanges
    next_id: int
    fit: Fitter

    def apply(
        self, weights: Weights, examples: Examples, *, is_retrained: bool, is_fold: bool
    ) -> Weights:
        changes, start = self.changes, Draft.of(self.original.recipe, self.original.task, weights)
        draft = self._inherit(start) if is_retrained else start

        def positions(parts: Sequence[int]) -> list[int]:
            if is_fold and not is_retrained:  # A fold has other ids, so match by cosine.
                likeness = self.original.likeness(draft)
                return [int(likeness[self.original.ids.index(part)].argmax()) for part in parts]
            return [draft.ids.index(part) for part in parts if part in draft.ids]

        for label, part, state in changes.holds:
            draft = draft.hold(label, positions([part])[0], state)
        if not is_retrained:
            draft = draft.without(positions(changes.bans))
        if not draft.ids:
            raise bad_edit("That would leave no component. Ban fewer, or add one first.")
        draft = self._with_additions(draft, examples)
        if changes.merge:
            draft = draft.merge(positions(changes.named))
        if changes.keep is not None:
            if changes.keep < (pinned := int(draft.pinned.sum())):
                reason = "as that many components are held"
                raise bad_edit(f"{argument('keep')} must be at least {pinned}, {reason}.")
            draft = draft.keep(changes.keep, positions(changes.named))
        if changes.anchor:
            draft = draft.anchor(examples).centred(examples, range(len(draft.ids)))

        touched = ~_total_weights(draft).isclose(_total_weights(start), rtol=UNTOUCHED_WITHIN)
        touched[[label for label, _, _ in changes.holds]] = True
        let_go = [(label, part) for label, part, state in changes.holds if state == "free"]
        freed = [(label, at) for label, part in let_go for at in positions([part])]
        has_lost = len(draft.ids) < len(start.ids) + len(changes.additions)
        classes, may_widen = touched | changes.anchor, has_lost or changes.anchor
        draft = refitted(draft, examples, self.fit, classes, freed=freed, may_widen=may_widen)
        return draft.tensors

    def _inherit(self, retrained: Draft) -> Draft:
        """Give a retrained component its old id if it came out the same, and restore the holds.

        A held or named component that didn't come out again is copied from the original.
        """
        changes = self.changes
        old = self.original.without([self.original.ids.index(part) for part in changes.bans])
        first_free = self.next_id + len(changes.additions)
        ids = torch.arange(first_free, first_free + len(retrained.ids))
        likeness = retrained.likeness(old)
        while likeness.numel() and likeness.max() >= SAME_COMPONENT:
            new, same = divmod(int(likeness.argmax()), len(old.ids))
            ids[new], likeness[new], likeness[:, same] = old.ids[same], -1, -1
        draft = retrained.changed(ids=ids)
        wanted = {*changes.named, *(part for _, part, _ in (*changes.holds, *old.holds))}
        missing = wanted - set(draft.ids)
        draft = draft.joined(old.only([at for at, part in enumerate(old.ids) if part in missing]))
        for label, part, state in old.holds:
            draft = draft.hold(label, draft.ids.index(part), state)
        return draft

    def _with_additions(self, draft: Draft, examples: Examples) -> Draft:
        first = len(draft.ids)
        for part, drawn in enumerate(self.changes.additions, self.next_id):
            inputs = examples.encode(drawn.pixels[None])[0]
            draft = draft.add(draft.cut_out(drawn.pixels, inputs, drawn.region), part)
            draft = draft.hold(drawn.label, -1, "present")
        added = range(first, len(draft.ids))
        return draft.centred(examples, added) if added else draft


def _total_weights(draft: Draft) -> Tensor:
    """For each class, before they are scaled to sum to 1."""
    a, b = draft.tensors["reasoning.a"], draft.tensors["reasoning.b"]
    return (a + (1 - a) * b).flatten(1).sum(1)
