"""A program written against a release keeps working: additions pass, and removals fail."""

import json
from importlib import import_module
from pathlib import Path

import pytest
from release import interface
from release.outputs import OUTPUTS, Workspace

RELEASES = {
    path.stem: json.loads(path.read_bytes()) for path in Path(__file__).parent.glob("*.json")
}


def each(section):
    cases = [
        pytest.param(name, pinned, id=f"{version} {name}")
        for version, release in RELEASES.items()
        for name, pinned in release[section].items()
    ]
    return pytest.mark.parametrize(("name", "pinned"), cases)


def breaks(old, new, where=""):
    """All that `old` promised and `new` doesn't keep. Any field may be null or empty."""
    if where.endswith("/parameters"):
        yield from (f"{where}: {one}" for one in broken_calls(old, new))
    elif isinstance(old, dict) and isinstance(new, dict):
        yield from (f"{where}/{key} is gone" for key in old if key not in new)
        for key in old.keys() & new.keys():
            yield from breaks(old[key], new[key], f"{where}/{key}")
    elif isinstance(old, list) and isinstance(new, list):
        for before, now in zip(old, new, strict=False):
            yield from breaks(before, now, f"{where}[]")
    elif None not in (old, new) and old != new:
        yield f"{where} was {old}, and is {new}"


def broken_calls(old, new):
    old, new = _parsed(old), _parsed(new)
    for name, (place, kind, default) in old.items():
        if name not in new:
            yield f"{name} is gone"
            continue
        new_place, new_kind, new_default = new[name]
        if new_kind not in (kind, "positional_or_keyword"):
            yield f"{name} became {new_kind}"
        elif "positional" in kind and new_place != place:
            yield f"{name} moved"
        if default and new_default != default:
            yield f"{name} no longer defaults to {default}"
    for name, (_, kind, default) in new.items():
        if name not in old and not default and not kind.startswith("var"):
            yield f"{name} is new and has no default"


def _parsed(parameters):
    rows = (one.replace("=", " ", 1).split(" ", 2) for one in parameters)
    return {name: (place, kind, "".join(rest)) for place, (kind, name, *rest) in enumerate(rows)}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def commands():
    return interface.commands()


@each("names")
def test_a_public_name_is_used_as_before(name, pinned):
    package, attribute = name.split(":")
    if package in interface.PACKAGES:
        assert attribute in import_module(package).__all__
    assert not list(breaks(pinned, interface.describe(name)))


@each("commands")
def test_a_command_takes_what_it_took(commands, name, pinned):
    now = commands[name]
    assert not list(breaks(pinned | {"required": []}, now))
    assert set(now["required"]) <= set(pinned["required"])


@each("outputs")
def test_an_output_has_the_fields_that_it_had(workspace, name, pinned):
    assert not list(breaks(pinned, OUTPUTS[name](workspace)))


@pytest.mark.parametrize("release", RELEASES)
def test_the_papers_capsule_classifier_keeps_its_tensors(release):
    assert interface.full_icaps_tensors() == RELEASES[release]["full_icaps_tensors"]


@pytest.mark.parametrize(
    ("function", "is_kept"),
    [
        (lambda a, b=1, *, c=2: 0, True),
        (lambda a=0, b=1, new=3, *, newer=4, c=2: 0, True),
        (lambda a, b=1, c=2, **more: 0, True),
        (lambda a, b=1: 0, False),
        (lambda a, new=3, b=1, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, b=5, *, c=2: 0, False),
        (lambda a, b, *, c=2: 0, False),
        (lambda a, b=1, *, c=2, new: 0, False),
    ],
)
def test_only_a_changed_call_counts_as_a_break(function, is_kept):
    old = interface.parameters(lambda a, b=1, *, c=2: 0)
    assert (not list(broken_calls(old, interface.parameters(function)))) == is_kept


def test_only_a_lost_or_retyped_field_counts_as_a_break():
    old = {"a": "number", "b": [{"c": "string"}], "d": None}
    assert not list(breaks(old, {"new": "string", **old, "d": "number"}))
    assert sorted(breaks(old, {"a": "string", "b": [{}]})) == [
        "/a was number, and is string",
        "/b[]/c is gone",
        "/d is gone",
    ]
