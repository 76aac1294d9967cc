"""Images that a labelling tool has filed as not labelled, under a name that looks like a class."""

from partwise.core.notices import Notice
from partwise.core.wording import counted, quoted
from partwise.data.dataset import Listing
from partwise.data.label_sets import labels_in
from partwise.data.sources.folder_names import unlabelled_markers


def without_unlabelled(listing: Listing) -> Listing:
    texts = {*listing.labels, *listing.class_folders}
    if not (markers := unlabelled_markers({name for text in texts for name in labels_in(text)})):
        return listing
    marked = {text for text in texts if not markers.isdisjoint(labels_in(text))}
    rows = [row for row, label in enumerate(listing.labels) if label not in marked]
    kept = Listing.join([(listing, rows)], listing.layout)
    kept.class_folders = [name for name in kept.class_folders if name not in marked]
    named = zip(listing.names(), listing.labels, strict=True)
    if paths := tuple(name for name, label in named if label in marked):
        message = (
            f"Left out {counted(len(paths), 'image')} marked {quoted(sorted(markers))}, which "
            "means not labelled yet. If that is a class, give it another name."
        )
        kept.problems.append(Notice("unlabelled", message, paths))
    return kept
