"""The generated reference is complete: each public name, argument, field and setting is in it."""

import ast
import inspect
import re
from dataclasses import fields, is_dataclass
from itertools import pairwise
from typing import get_args, get_type_hints

import pytest

import partwise
from partwise import cbc, icaps
from partwise.core.settings import settable_keys
from partwise.methods.cbc.recipes.settings import CBCRecipe
from partwise.methods.icaps.recipes.settings import ICapsRecipe
from partwise.sklearn import PartwiseClassifier

from .reading import ROOT

PUBLIC = [getattr(partwise, name) for name in partwise.__all__]


def public_fields(result):
    """Without those that it inherits."""
    own = inspect.get_annotations(result)
    return [field.name for field in fields(result) if field.name in own and field.name[0] != "_"]


def results():
    """The public dataclasses, and those inside them."""
    found, hints = [], list(PUBLIC)
    while hints:
        if is_dataclass(hint := hints.pop()) and isinstance(hint, type) and hint not in found:
            found.append(hint)
            types = get_type_hints(hint)
            hints += [types[name] for name in public_fields(hint)]
        hints += get_args(hint)
    return found


def functions():
    layers = [getattr(module, name) for module in (cbc, icaps) for name in module.__all__]
    pictures = [
        value
        for name, value in vars(cbc.pictures).items()
        if name[0] != "_" and getattr(value, "__module__", None) == cbc.pictures.__name__
    ]
    found = [*filter(inspect.isfunction, [*PUBLIC, *layers, *pictures]), PartwiseClassifier]
    # A result's other methods are for partwise itself, and mkdocs.yml hides them.
    owners = {partwise.Model: "", PartwiseClassifier: ""} | dict.fromkeys(results(), "to_")
    for owner, prefix in owners.items():
        found += [
            method
            for name, method in inspect.getmembers(owner, inspect.isfunction)
            if re.match(f"{prefix}[a-z]", name) and method.__module__.startswith("partwise.")
        ]
    return list(dict.fromkeys(found))


def listed(documented):
    """The names under `Args:` or `Attributes:`, but for those that have a type of their own."""
    text = inspect.cleandoc(documented.__doc__ or "")
    sections = re.findall(r"^(?:Args|Attributes):\n((?: .*\n?)+)", text, re.MULTILINE)
    return re.findall(r"^    \**(\w+): ", "".join(sections), re.MULTILINE)


def test_the_python_reference_has_each_public_name():
    template = (ROOT / "tools/site/templates/reference/python.md").read_text(encoding="utf-8")
    shown = set(re.findall(r"\w+", " ".join(re.findall(r'"([\w. ]+)"', template))))
    assert {*partwise.__all__, *(result.__name__ for result in results())} - shown == set()


def test_each_argument_is_explained():
    for function in functions():
        arguments = [name for name in inspect.signature(function).parameters if name != "self"]
        assert listed(function) == arguments, function.__qualname__


def test_each_field_is_explained():
    for result in results():
        assert listed(result) == public_fields(result), result.__name__


@pytest.mark.parametrize("recipe", [CBCRecipe, ICapsRecipe])
def test_each_setting_is_explained(recipe):
    (definition,) = ast.parse(inspect.getsource(recipe)).body
    explained = [
        field.target.id
        for field, following in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr)
    ]
    assert explained == list(settable_keys(recipe))
