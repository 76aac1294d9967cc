"""From a torch module to a network that computes the same."""

import copy
import textwrap
import threading
import warnings
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from partwise.backbones.tuned.network import Network
from partwise.backbones.tuned.runtime import Graph, core, openvino, serialised
from partwise.core.console import log
from partwise.core.errors import exhausted_memory

TOLERANCE = 1e-3  # as a share of the output's length
EXPORTING = threading.Lock()  # torch.export keeps global state.


@torch.no_grad()
def trace(module: nn.Module, example: Mapping[str, Tensor]) -> Network | None:
    """The module takes and returns tensors by name, and the network only the example's shapes.

    None if OpenVINO lacks one of its operations, or disagrees with torch on the first output.
    """
    try:
        network = Network(_converted(module, example))
        found = network({name: tensor.numpy() for name, tensor in example.items()})
    except Exception as error:  # Neither library has an error type of its own.
        if exhausted_memory(error):
            raise
        cause = textwrap.shorten(str(error), 200)
    else:
        first, cause = network.outputs[0], "it gave other results than PyTorch"
        with torch.autocast("cpu", enabled=False):
            exact = module(**example)[first].numpy()
        if np.linalg.norm(found[first] - exact) <= TOLERANCE * np.linalg.norm(exact):
            return network
    log.warning(
        "OpenVINO can't run this model (%s). PyTorch runs it instead, which is only slower. "
        "Set PARTWISE_ENGINE=torch to skip this attempt.",
        cause,
    )
    return None


def example_pixels(*shape: int) -> Tensor:
    """One image of noise, which leaves the caller's random numbers alone."""
    return torch.rand(1, *shape, generator=torch.Generator().manual_seed(0))


def _converted(module: nn.Module, example: Mapping[str, Tensor]) -> Graph:
    with EXPORTING, warnings.catch_warnings(action="ignore"), torch.autocast("cpu", enabled=False):
        # A copy, since tracing swaps out the weights, and other threads may be using them.
        program = torch.export.export(copy.deepcopy(module).eval(), (), dict(example))
        for node in program.graph.find_nodes(op="call_function", target=torch.ops.aten.mT.default):
            # OpenVINO knows it only under this other name.
            node.target, node.args = torch.ops.aten.transpose.int, (*node.args, -2, -1)
        graph: Graph = openvino.convert_model(program)
    for given in graph.get_parameters():
        (given.friendly_name,) = given.output(0).get_names() & example.keys()
    for result, name in zip(graph.get_results(), program.call_spec.out_spec.context, strict=True):
        result.friendly_name = name
    # Left free, the shapes would keep OpenVINO from choosing its fastest kernels.
    graph.reshape({port: list(example[port.node.friendly_name].shape) for port in graph.inputs})
    # Saving changes the last digits of its results, and a model must answer as its saved copy does.
    return core().read_model(*serialised(graph))
