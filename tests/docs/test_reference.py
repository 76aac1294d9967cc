"""The commands, flags and fields that the docs name, checked against the real ones."""

import json
import re
import tomllib

import pytest
from typer.main import get_command

from partwise.apps.cli import app

from .reading import PAGES, ROOT, examples, name_of, nodes, table

COMMANDS = get_command(app).commands
OTHER_PROGRAMS = ("hf", "opt_in_out", "pip", "python")
OTHER_FLAGS = ("--cpu-time", "--share", "--nnodes")  # The benchmarks', and torchrun's.
LINES = [example for page in PAGES for example in examples(page) if not example.is_python]


def lines_with(pattern):
    found = [line for line in LINES if re.search(pattern, line.text)]
    assert found, f"No command line in the docs matches {pattern}"
    return pytest.mark.parametrize("line", found, ids=str)


def flags_of(command):
    return {"--help"}.union(*(option.opts + option.secondary_opts for option in command.params))


@lines_with(r"(^| -m )partwise ")
def test_a_command_line_parses(line):
    name, *arguments = line.words[line.words.index("partwise") + 1 :]
    assert name in COMMANDS
    COMMANDS[name].make_context(name, arguments)  # Raises on a bad flag, value or argument count.


@lines_with(r"^partwise reproduce \w")
def test_an_experiment_exists(line, run):
    experiments = json.loads(run("reproduce", "--json").stdout)["experiments"]
    assert line.words[2] in [experiment["name"] for experiment in experiments]


@lines_with(r"^python \S+\.py")
def test_a_script_exists(line):
    assert (ROOT / line.words[1]).is_file()


def test_the_extras_exist():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    named = ",".join(re.findall(r'"\.\[([\w,]+)\]"', text)).split(",")
    assert set(named) <= set(project["optional-dependencies"])


def flags_in_backticks():
    for page in PAGES:
        for span in nodes(page, "code_inline"):
            first = span.content.removeprefix("partwise ").partition(" ")[0]
            for flag in re.findall(r"(?<![\w-])--\w[\w-]*", span.content):
                if first not in OTHER_PROGRAMS and flag not in OTHER_FLAGS:
                    yield name_of(page), first if first in COMMANDS else None, flag


def test_the_flags_in_backticks_exist():
    """On the command that the backticks name, or else on any."""
    real = {name: flags_of(command) for name, command in COMMANDS.items()}
    real[None] = flags_of(get_command(app)).union(*real.values())
    mentions = list(flags_in_backticks())
    assert mentions
    unknown = [(page, name, flag) for page, name, flag in mentions if flag not in real[name]]
    assert not unknown, unknown


def test_the_table_of_fields_matches_predict_and_explain(run, scratch_model, photos, tmp_path):
    (broken := tmp_path / "broken.png").write_text("not an image")
    printed = set()
    for command in ("predict", "explain"):
        result = run(command, scratch_model, photos / "test/bar/0.png", broken, "--json", status=3)
        answer, failure = map(json.loads, result.stdout.splitlines())
        printed |= {*answer, *failure}
    item, error = answer["evidence"][0], failure["error"]

    page = ROOT / "docs/reference/outputs.md"
    rows = table(page, "Field")
    assert {field for fields, _ in rows for field in fields} == printed
    assert {field for fields, _ in table(page, "Item's field") for field in fields} == set(item)
    meanings = {fields[0]: set(named) for fields, named in rows}
    assert meanings["error"] <= set(error)
