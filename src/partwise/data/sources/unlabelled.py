"""Images that a labelling tool has filed as not labelled, under a name that looks like a class."""

import re

from partwise.core.notices import Notice
from partwise.core.wording import counted, quoted
from partwise.data.dataset import Listing
from partwise.data.label_sets import labels_in
from partwise.data.names import words_in

_MARKER = re.compile(
    "(un|not|notyet|non)(label+ed|annotated|sorted|classified|categori[sz]ed|tagged|reviewed)"
    "(images|data)?|(no|without|missing)(labels?|annotations?)|to(be)?(label(l?ed)?|sort(ed)?|do)"
)
_HAS_LABEL = re.compile("(with|has)?label(s|l?ed)?")


def without_unlabelled(listing: Listing) -> Listing:
    """Beside a class such as 'label', 'no_label' is about a product's own label, and stays."""
    texts = {*listing.labels, *listing.class_folders}
    spoken = {name: "".join(words_in(name)) for text in texts for name in labels_in(text)}
    markers = sorted(name for name, words in spoken.items() if _MARKER.fullmatch(words))
    if not markers or any(map(_HAS_LABEL.fullmatch, spoken.values())):
        return listing
    marked = {text for text in texts if not set(markers).isdisjoint(labels_in(text))}
    rows = [row for row, label in enumerate(listing.labels) if label not in marked]
    kept = Listing.join([(listing, rows)], listing.layout)
    kept.class_folders = [name for name in kept.class_folders if name not in marked]
    named = zip(listing.names(), listing.labels, strict=True)
    if paths := tuple(name for name, label in named if label in marked):
        message = (
            f"Left out {counted(len(paths), 'image')} marked {quoted(markers)}, which means not "
            "labelled yet. If that is a class, give it another name."
        )
        kept.problems.append(Notice("unlabelled", message, paths))
    return kept
