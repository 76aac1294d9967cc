from types import SimpleNamespace

import pytest

from partwise import Evidence
from partwise.decision.sentences import by_part, label_sentence, sentence


def why(*evidence, label="a", against="b", rejected=False, defects=()):
    largest_first = sorted(evidence, key=lambda item: -abs(item.contribution))
    defects = [SimpleNamespace(label=name, centre=(x, 9)) for x, name in enumerate(defects)]
    return SimpleNamespace(
        label=label, against=against, rejected=rejected, evidence=largest_first, defects=defects
    )


def named(name, kind, share):
    return Evidence(-1 if kind == "unusual" else 0, name, kind, 0.5, share, None, named_by="user")


def looks(part, own, rival, named_by="user", owners=("a", "b")):
    """The two classes' looks of a part, by their detections."""
    return [
        Evidence(
            id,
            f"{part} of {owner}",
            "hidden" if own == rival == 0.5 else "present" if value >= 0.5 else "absent",
            value,
            sign * (value - 0.5),
            (0, 0, 9, 9),
            part=part,
            owner=owner,
            named_by=named_by,
        )
        for id, (owner, value, sign) in enumerate(zip(owners, (own, rival), (1, -1), strict=True))
    ]


@pytest.mark.parametrize(
    ("evidence", "ending"),
    [
        ([("beak", "present", 0.3)], ": it shows “beak”."),
        (
            [("crack", "absent", 0.3), ("dent", "absent", 0.2), ("edge", "present", -0.1)],
            ": it lacks “crack” and “dent”, although it shows “edge”.",
        ),
        (
            [*((name, "absent", 0.3) for name in "ABC"), ("edge", "present", 0.02)],
            ": it shows “edge”, and lacks “A” and “B”.",
        ),
        (
            [("A", "present", 0.3), ("B", "absent", -0.2), ("C", "present", -0.1)],
            ": it shows “A”, although it shows “C”.",
        ),
        (
            [*((name, "present", 0.3) for name in "ABC"), ("D", "absent", -0.1)],
            ": it shows “A” and “B”, although it lacks “D”.",
        ),
        (
            [("A", "concept", 0.3), ("B", "concept", -0.2)],
            ": “A” is high, although “B” speaks for b.",
        ),
        (
            [("unusual region", "unusual", 0.3), ("line", "threshold", -0.2)],
            ": it shows an unusual region.",
        ),
        (
            [("line", "threshold", 0.3), ("spot", "unusual", -0.2)],
            ": the evidence for b is too weak to cross the threshold.",
        ),
        (
            [("line", "threshold", 0.3), ("dust", "absent", 0.1)],
            ": it lacks “dust”, and the evidence for b is too weak to cross the threshold.",
        ),
        ([("bar 1", "present", 0.3)], ": it shows “bar 1” (#0)."),
        ([("beak", "present", 0.3), ("dust", "absent", 0.001)], ": it shows “beak”."),
        ([], ", but nothing in it clearly decides that."),
    ],
)
def test_named_components(evidence, ending):
    assert sentence(why(*(named(*item) for item in evidence))) == f"a rather than b{ending}"


def test_a_concept_is_high_or_low_beside_what_is_typical_of_the_two_classes():
    def concept(name, value, typical, share):
        return Evidence(0, name, "concept", value, share, None, typical=typical)

    evidence = (
        concept("A", -0.1, (0.0, -0.8), 0.4),
        concept("B", 0.3, (0.2, 0.9), 0.3),
        concept("C", 0.7, (0.1, 0.6), -0.2),
        concept("long, but like b", 0.9, (0.1, 0.8), 0.5),
    )
    assert sentence(why(*evidence)) == (
        "a rather than b: “A” is high and “B” is low, as is typical of a, although “C” is high, "
        "as is typical of b."
    )


@pytest.mark.parametrize(
    ("value", "named_by", "said"),
    [
        (0.8, "model", "it tends towards “spotted”"),
        (-0.8, "model", "it tends towards “smooth”"),
        (0.8, "user", "“smooth to spotted” is high"),
    ],
)
def test_a_suggested_name_is_quoted_by_the_end_that_applies(value, named_by, said):
    fields = {"typical": (value, -value), "named_by": named_by}
    concept = Evidence(0, "smooth to spotted", "concept", value, 0.4, None, **fields)
    assert sentence(why(concept)).startswith(f"a rather than b: {said}, as is typical of a.")


def test_components_without_names_are_counted_by_class():
    rows = [(3, "present", 0.3, "a"), (5, "present", 0.2, "a"), (9, "absent", 0.4, "b")]
    items = [Evidence(id, "x", kind, 0.5, share, None, owner=of) for id, kind, share, of in rows]
    assert sentence(why(*items)) == (
        "a rather than b: it shows two patterns typical of a (#3, #5), and lacks a pattern "
        "typical of b (#9)."
    )
    assert label_sentence(why(*items[:1])) == "This has a: it shows a pattern typical of a (#3)."


@pytest.mark.parametrize(
    ("defects", "rows", "reasons"),
    [
        (
            ["unusual"],
            [(-2, "threshold", 0.3), (-1, "unusual", -0.2)],
            "an unusual region (at x 0, y 9)",
        ),
        (
            ["unusual"] * 2,
            [(-1, "unusual", 0.3), (4, "absent", -0.2)],
            "2 unusual regions (the strongest at x 0, y 9)",
        ),
        (
            ["unusual"],
            [(4, "present", 0.3), (-1, "unusual", -0.1)],
            "an unusual region (at x 0, y 9) and a pattern typical of torn thread (#4)",
        ),
        (
            ["torn_thread", "unusual", "torn_thread"],
            [(4, "present", 0.3), (-1, "unusual", 0.2), (5, "present", 0.1)],
            "2 regions (the strongest at x 0, y 9) typical of torn thread (#4, #5) "
            "and an unusual region (at x 1, y 9)",
        ),
        (
            ["torn_thread"],
            [(-2, "threshold", 0.3)],
            "a region (at x 0, y 9) typical of torn thread",
        ),
    ],
)
def test_a_flagged_image_is_told_by_its_defects(defects, rows, reasons):
    items = [
        Evidence(id, "x", kind, 0.5, share, None, owner="torn_thread" if id >= 0 else None)
        for id, kind, share in rows
    ]
    assert sentence(why(*items, defects=defects)) == f"a rather than b: it shows {reasons}."


def test_shared_parts_read_as_in_a_field_guide():
    owners = ("Downy_Woodpecker", "Three-toed")
    rows = [("head", 0.9, 0.1), ("back", 0.8, 0.2), ("tail", 0.7, 0.3), ("flank", 0.3, 0.6)]
    evidence = [look for row in rows for look in looks(*row, owners=owners)]
    assert sentence(why(*evidence, label=owners[0], against=owners[1])) == (
        "Downy Woodpecker rather than Three-toed: the head and the back look like the Downy "
        "Woodpecker's, although the flank doesn't."
    )


@pytest.mark.parametrize(
    ("rows", "reasons"),
    [
        ([("part C", 0.9, 0.1), ("tail", 0.5, 0.5)], "part C looks like the a's."),
        ([("legs", 0.4, 0.1)], "the legs look more like the a's."),
        (
            [("head", 0.9, 0.1), ("wing", 0.6, 0.9)],
            "the head looks like the a's, although the wing looks more like the b's.",
        ),
        (
            [("head", 0.9, 0.1, "model")],
            "the head looks like the a's. (Names include a model's suggestions.)",
        ),
    ],
)
def test_a_part_is_never_said_to_be_more_alike_than_it_is(rows, reasons):
    evidence = [look for row in rows for look in looks(*row)]
    assert sentence(why(*evidence)) == f"a rather than b: {reasons}"


def test_the_looks_of_a_part_add_up_to_one_item():
    head, spot = by_part(why(*looks("head", 0.6, 0.1), named("spot", "present", 0.45)))
    assert (head.name, head.owner, head.contribution) == ("head", "a", pytest.approx(0.5))
    assert spot.name == "spot"


def test_without_the_labels_look_a_parts_state_still_speaks_of_the_label():
    (item,) = by_part(why(looks("head", 0.9, 0.1)[1]))
    assert (item.kind, item.value) == ("present", None)


def test_a_guess_is_not_worded_as_an_answer():
    assert sentence(why(rejected=True)).startswith("The best guess is a rather than b")
