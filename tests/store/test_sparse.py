"""Tables of classes by components, or by classes, take space only for what is in them."""

import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

import partwise
from partwise.model import bundle_of
from partwise.store import scorecard, sparse
from partwise.store.folder import read_files
from partwise.store.serialisation import unpack, write_model


@pytest.mark.parametrize(("fill", "other"), [(0.0, 0.25), (False, True), (-1, 2)])
def test_a_sparse_tensor_is_small_and_comes_back_exactly(fill, other):
    tensor = torch.full((300, 1, 1800, 1, 1), fill)
    tensor[torch.arange(1800) // 6, 0, torch.arange(1800)] = other
    stored = safetensors.torch.save(sparse.packed({"reasoning.a": tensor}))
    assert len(stored) < 20 * 1800
    restored = sparse.unpacked(safetensors.torch.load(stored))
    torch.testing.assert_close(restored, {"reasoning.a": tensor}, rtol=0, atol=0)


def test_small_and_dense_tensors_are_stored_whole():
    tensors = {"small": torch.zeros(50, 300), "dense": torch.rand(400, 400)}
    assert sparse.packed(tensors).keys() == tensors.keys()


def test_a_confusion_matrix_of_many_classes_lists_only_its_counts():
    rows = (3 * np.eye(300, dtype=int) + np.eye(300, k=7, dtype=int)).tolist()
    stored = json.loads(json.dumps(scorecard._packed_confusion(rows)))
    assert stored[1] == {"1": 3, "8": 1}
    assert scorecard._unpacked_confusion(stored) == rows


def test_a_model_in_the_sparse_form_opens_as_it_was(patch_model, tmp_path, monkeypatch):
    limits = {"FEWEST_ENTRIES": 2, "MOST_OTHERS": 1}
    for name, limit in limits.items():
        monkeypatch.setattr(sparse, name, limit)
    monkeypatch.setattr(scorecard, "MOST_CLASSES_IN_FULL", 1)
    bundle = replace(bundle_of(partwise.load(patch_model)), report=None)
    write_model(bundle, tmp_path)
    assert "reasoning.a" not in safetensors.torch.load_file(tmp_path / "weights.safetensors")
    opened = unpack(read_files(tmp_path))
    assert opened.scorecard == bundle.scorecard
    torch.testing.assert_close(opened.weights, bundle.weights, rtol=0, atol=0)
    torch.testing.assert_close(opened.history.to_tensors(), bundle.history.to_tensors())
