"""Suggested names, with a stand-in for SigLIP. test_real_photographs.py has the real one."""

import json

import pytest
import torch
from support import refused, shapes

import partwise
from partwise.core.naming import ends_of
from partwise.model import bundle_of
from partwise.training.naming import concepts, suggestions
from partwise.training.naming.suggestions import assign_words
from partwise.training.naming.words import read_words

WORDS = ["tip", "stem", "rim", "hub", "bar", "gap"]


class InTurn:
    """It matches the n-th group of crops with the n-th word."""

    def __init__(self, crops):
        self.crops = crops

    def of_images(self, images):
        return torch.eye(64)[torch.arange(len(images)) // self.crops % len(WORDS)]

    def of_texts(self, texts):
        return torch.eye(64)[: len(texts)]


@pytest.fixture
def model(parts_model, monkeypatch):
    monkeypatch.setattr(suggestions, "Siglip", lambda: InTurn(crops=12))
    return partwise.load(parts_model)


def shared(model):
    return {part.shared.name: part.shared.named_by for part in bundle_of(model).parts}


def test_a_suggestion_is_marked_until_a_person_confirms_it(model):
    named = model.edit(words=WORDS)
    assert shared(named) == dict.fromkeys(WORDS[:4], "model")
    why = named.explain(shapes(1)[0][0])
    assert {item.named_by for item in why.evidence} == {"model"}
    assert why.sentence.endswith("(Names include a model's suggestions.)")
    assert "no person has confirmed it" in why.to_html()
    own = named.edit(names={item.id: f"mine {item.id}" for item in why.evidence})
    assert own.explain(shapes(1)[0][0]).sentence == why.sentence
    confirmed = named.edit(names={word: word for word in WORDS[:4]}).explain(shapes(1)[0][0])
    assert "suggest" not in confirmed.sentence
    assert "no person has confirmed it" not in confirmed.to_html()


class ByEnd:
    """It matches the low end of every concept with one word, and the high end with another."""

    def of_images(self, images):
        return torch.eye(64)[torch.arange(len(images)) // concepts.END_IMAGES % 2]

    def of_texts(self, texts):
        return torch.eye(64)[: len(texts)]


def test_a_concept_is_named_by_its_two_ends_and_no_name_is_given_twice(concept_model, monkeypatch):
    monkeypatch.setattr(concepts, "Siglip", ByEnd)
    named = partwise.load(concept_model).edit(names={0: "mine"}, words=WORDS)
    found = [(part.name, part.named_by) for part in bundle_of(named).parts]
    assert found[:2] == [("mine", "user"), ("tip to stem", "model")]
    assert {named_by for _, named_by in found[2:]} <= {"default"}


@pytest.mark.parametrize("phrase", ["ready to eat", "to scale"])
def test_a_phrase_for_one_end_is_never_read_as_two(concept_model, monkeypatch, phrase):
    monkeypatch.setattr(concepts, "Siglip", ByEnd)
    named = partwise.load(concept_model).edit(words=["raw", phrase])
    low, high = ends_of(bundle_of(named).parts[0].name)
    assert (low, high.split("-")) == ("raw", phrase.split())
    assert all(ends_of(name) == [name] for name in (high, f"not {high}"))


def test_a_word_for_an_end_must_fit_nearly_all_of_its_images():
    end, other = torch.zeros(2, 4, 3)
    end[:, 0], end[0, 1], end[:, 2] = 0.05, 0.9, 0.001
    assert concepts.telling_words(end, other) == [0]


def test_a_users_name_is_never_replaced_or_given_twice(model):
    named = model.edit(names={"part A": "rim"}).edit(names={"part B": "mine"}, words=WORDS)
    assert named.edits[-1].changes[-1] == "found no sure name for “part C”"
    assert shared(named) == {"rim": "user", "mine": "user", "part C": "default", "hub": "model"}


def test_free_patches_are_named_with_their_class(patch_model, monkeypatch):
    monkeypatch.setattr(suggestions, "Siglip", lambda: InTurn(crops=4))
    model = partwise.load(patch_model)
    mine = next(part.id for part in bundle_of(model).parts if not part.whole_image)
    parts = bundle_of(model.edit(names={mine: "mine"}).edit(words=WORDS)).parts
    suggested = [part for part in parts if part.named_by == "model"]
    assert suggested
    assert all(x.name in [f"{word} of {x.owner}" for word in WORDS] for x in suggested)
    assert next(part.name for part in parts if part.id == mine) == "mine"


def test_a_word_on_which_the_crops_disagree_is_left_out():
    sure, unsure = torch.eye(4)[[1, 1, 1, 0]], torch.eye(4)
    assert assign_words([sure, unsure]) == {0: 1}


def test_the_command_takes_a_file_as_notepad_saves_it(model, parts_model, run, tmp_path):
    (words := tmp_path / "words.txt").write_text("\r\n\r\n ".join(WORDS), "utf-8-sig")
    printed = run("edit", parts_model, "--words", words, "--out", tmp_path / "new", "--json")
    assert json.loads(printed.stdout)["changes"][0] == "suggested “tip” for “part A”"
    assert shared(partwise.load(tmp_path / "new"))["tip"] == "model"


@pytest.mark.parametrize("words", [["tip", "tip"], ["tip", "x" * 81], "missing.txt"])
def test_bad_words_are_refused(words):
    with refused("bad_edit", "word"):
        read_words(words)


def test_a_missing_model_says_how_to_bring_it(parts_model, tmp_path, monkeypatch):
    monkeypatch.setenv("PARTWISE_NAMING_MODEL", str(tmp_path))
    with refused("naming_model", "hf download", "PARTWISE_NAMING_MODEL"):
        partwise.load(parts_model).edit(auto_name=True)
