"""The public interface as plain data, read through public names and the command line alone.

To pin a release, run `PYTHONPATH=tests python -m release.interface > tests/release/VERSION.json`
on it. Never regenerate a pinned one.
"""

import dataclasses
import inspect
import json
import pkgutil
import tempfile
import typing
from pathlib import Path

import torch
import typer
from release.outputs import OUTPUTS, Workspace

PACKAGES = ("partwise", "partwise.cbc", "partwise.icaps")
# Programs call these, and what their objects hold is not public.
ENTRY_POINTS = (
    "partwise.cli:main",
    "partwise.server:Access",
    "partwise.server:Workbench",
    "partwise.server:create_app",
    "partwise.server:serve",
)


def public_names():
    names = [f"{one}:{name}" for one in PACKAGES for name in pkgutil.resolve_name(one).__all__]
    pictures = pkgutil.resolve_name("partwise.cbc:pictures")
    for name, value in vars(pictures).items():
        if not name.startswith("_") and getattr(value, "__module__", "") == pictures.__name__:
            names.append(f"partwise.cbc.pictures:{name}")
    return [*names, *ENTRY_POINTS]


def describe(name):
    """What a program may rely on in one public name."""
    value = pkgutil.resolve_name(name)
    if inspect.ismodule(value):
        return {}
    if not callable(value):
        return {"value": repr(value)}
    if not inspect.isclass(value) or name in ENTRY_POINTS:
        return {"parameters": parameters(value)}
    bases = {base.__name__: True for base in value.__mro__[1:] if _is_public_base(base)}
    found = {"bases": bases, "members": _members(value), "fields": _fields(value)}
    # A Model comes from `train` or `load`.
    return found if name == "partwise:Model" else found | {"parameters": parameters(value)}


def parameters(function):
    """Each as "KIND name" or "KIND name=default", in order."""
    return [
        f"{one.kind.name.lower()} {one.name}" + f"={one.default!r}" * (one.default is not one.empty)
        for one in inspect.signature(function).parameters.values()
        if not one.name.startswith("_") and one.name != "self"
    ]


def _is_public_base(base):
    exported = (name for one in PACKAGES for name in pkgutil.resolve_name(one).__all__)
    return base in (Exception, tuple, torch.nn.Module) or base.__name__ in exported


def _members(cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("partwise")]
    names = {name for base in own for name in vars(base) if not name.startswith("_")}
    names |= {"_repr_html_"} & set(dir(cls))
    names |= set(_fields(cls))
    values = {name: getattr(cls, name, None) for name in sorted(names)}
    return {
        name: {"parameters": parameters(value)}
        if inspect.isfunction(value) or inspect.ismethod(value)
        else {}
        for name, value in values.items()
    }


def _fields(hint, outer=()):
    """A dataclass's fields, each with those of the results inside it, which have no public name."""
    if not dataclasses.is_dataclass(hint):
        return {
            name: inner
            for one in typing.get_args(hint)
            for name, inner in _fields(one, outer).items()
        }
    names = (field.name for field in dataclasses.fields(hint) if not field.name.startswith("_"))
    hints = typing.get_type_hints(hint, localns={"Image": object})  # Imported for typing only.
    if hint in outer:  # An explanation holds one for each label.
        return {}
    return {name: _fields(hints[name], (*outer, hint)) for name in names}


def commands():
    group = typer.main.get_command(pkgutil.resolve_name("partwise.cli:app"))
    return {name: _command(one) for name, one in {"partwise": group, **group.commands}.items()}


def _command(command):
    arguments, flags, required = {}, {}, []
    for one in command.params:
        if one.param_type_name == "argument":
            place = f"argument {len(arguments) + 1}"
            arguments[place] = {"many": True} if one.nargs != 1 else {}
            required += [place] * one.required
            continue
        facts = {"takes_value": not one.is_flag, "default": str(one.default)}
        facts |= {"many": True} if one.multiple else {}
        facts |= {"variable": one.envvar} if one.envvar else {}
        for flag in (*one.opts, *one.secondary_opts):
            flags[flag] = facts
            required += [flag] * one.required
    return {"arguments": arguments, "flags": flags, "required": required}


def full_icaps_tensors():
    """The paper's classifier is too large to keep as a fixture."""
    with torch.device("meta"):
        network = pkgutil.resolve_name("partwise.icaps:CapsuleClassifier").full((1, 28, 28), 10, 4)
    return {name: str(list(tensor.shape)) for name, tensor in network.state_dict().items()}


def _dump(value, depth):
    """JSON with a line for each entry down to `depth`, which keeps the file short."""
    if not (depth and isinstance(value, dict) and value):
        return json.dumps(value, ensure_ascii=False)
    entries = (f"{json.dumps(key)}: {_dump(item, depth - 1)}" for key, item in value.items())
    return "{\n  " + ",\n".join(entries).replace("\n", "\n  ") + "\n}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder))
        pinned = {
            "names": {name: describe(name) for name in public_names()},
            "commands": commands(),
            "outputs": {name: output(workspace) for name, output in OUTPUTS.items()},
            "full_icaps_tensors": full_icaps_tensors(),
        }
    print(_dump(pinned, depth=4))
