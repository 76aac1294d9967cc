"""Applying an edit to a CBC, and in the same way to the folds' models that calibrate it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from partwise.cbc.editing import FREE, STATES, Draft
from partwise.editing.changes import Changes, refusal
from partwise.method import Examples
from partwise.training.loop import fit

SAME_COMPONENT = 0.8  # The cosine from which a retrained component is still the old one.


@dataclass(frozen=True)
class Reshaping:
    """The changes speak of the ids in `original`, and `next_id` is its first unused one."""

    original: Draft
    changes: Changes
    next_id: int
    seed: int

    def inherit(self, retrained: Draft) -> Draft:
        """After training afresh: old ids where a component came out the same, and the old holds."""
        old = self.original.without(self._positions(self.changes.bans))
        first_free = self.next_id + len(self.changes.additions)
        ids = torch.arange(first_free, first_free + len(retrained.ids))
        likeness = retrained.likeness(old)
        while likeness.numel() and likeness.max() >= SAME_COMPONENT:
            new, same = divmod(int(likeness.argmax()), len(old.ids))
            ids[new], likeness[new], likeness[:, same] = old.ids[same], -1, -1
        draft, asked = retrained.changed(ids=ids), {part for _, part, _ in self.changes.holds}
        for position, part in enumerate(old.ids):
            if part not in draft.ids and (old.pinned[position] or part in asked):
                draft = draft.add(old.tensors["components.values"][position], part)
            for label, state in enumerate(old.tensors["held"][:, position].tolist()):
                if state != FREE and part in draft.ids:
                    draft = draft.hold(label, draft.ids.index(part), list(STATES)[state])
        return draft

    def apply(
        self, draft: Draft, examples: Examples, *, is_retrained: bool, is_fold: bool
    ) -> Draft:
        changes = self.changes

        def position(part: int) -> int:
            if is_fold and not is_retrained:  # A fold's ids are its own, so go by likeness.
                return int(self.original.likeness(draft)[self.original.ids.index(part)].argmax())
            return draft.ids.index(part)

        for label, part, state in changes.holds:
            draft = draft.hold(label, position(part), state)
        if not is_retrained:
            draft = draft.without([position(part) for part in changes.bans])
        if not draft.ids:
            raise refusal("That would leave no component. Ban fewer, or add one first.")
        for part, drawn in enumerate(changes.additions, self.next_id):
            inputs = examples.encode(drawn.pixels[None])[0]
            draft = draft.add(draft.cut_out(drawn.pixels, inputs, drawn.region), part)
            draft = draft.hold(drawn.label, -1, "present")
        if changes.merge:
            draft = draft.merge()
        if changes.keep is not None:
            if changes.keep < (pinned := int(draft.pinned.sum())):
                raise refusal(
                    f"--keep must be at least {pinned}, as that many components are held."
                )
            draft = draft.keep(changes.keep)
        if changes.anchor:
            draft = draft.anchor(examples).centred(examples, range(len(draft.ids)))
        elif pinned_parts := draft.pinned.nonzero().flatten().tolist():
            draft = draft.centred(examples, pinned_parts)
        return self._refitted(draft, examples)

    def _refitted(self, draft: Draft, examples: Examples) -> Draft:
        learner, detections = draft.refit(examples)
        fit(lambda: learner, detections, name="Refitting the reasoning", seed=self.seed)
        return learner.result()

    def _positions(self, parts: Sequence[int]) -> list[int]:
        return [self.original.ids.index(part) for part in parts]
