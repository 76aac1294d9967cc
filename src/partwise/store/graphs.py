"""graphs.zip: the tuned engine's networks, so that predicting needs no torch.

It holds nothing that can't be traced again, so one that is missing or outdated loses only time.
"""

import hashlib
import io
import zipfile
from collections.abc import Mapping

import numpy as np

from partwise.backbones.tuned.network import Network
from partwise.backbones.tuned.runtime import Graph, core, openvino, operations, serialised
from partwise.inference.tuned_engine import Networks

# Raise it whenever a traced network would compute something else. Older graphs are then ignored.
GRAPH_VERSION = b"1"
FEWEST_SHARED = 256  # A smaller constant isn't worth looking up.
_STORED = "stored:"

Tensors = Mapping[str, np.ndarray]


def dump_graphs(networks: Networks, tensors: Tensors) -> bytes:
    """In OpenVINO's own format, but with names in place of the model's stored `tensors`."""
    names = {_identity(tensor): name for name, tensor in tensors.items()}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = GRAPH_VERSION
        for role, network in networks._asdict().items():
            if network is not None:
                files = serialised(_without_tensors(network.graph, names))
                for suffix, content in zip(("xml", "bin"), files, strict=True):
                    entry = zipfile.ZipInfo(f"{role}.{suffix}")  # which has no time of day
                    archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def parse_graphs(content: bytes, tensors: Tensors) -> Networks | None:
    """The reverse of `dump_graphs`, or None if this release or this OpenVINO can't use them."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if archive.comment != GRAPH_VERSION:
                return None
            roles = [role for role in Networks._fields if f"{role}.xml" in archive.namelist()]
            graphs = {
                role: core().read_model(archive.read(f"{role}.xml"), archive.read(f"{role}.bin"))
                for role in roles
            }
        return Networks(**{role: Network(_with_tensors(x, tensors)) for role, x in graphs.items()})
    except (LookupError, RuntimeError, TypeError, zipfile.BadZipFile):
        return None


def _without_tensors(original: Graph, names: Mapping[bytes, str]) -> Graph:
    """A copy in which each constant that is a stored tensor is an input, named after it."""
    graph = original.clone()
    for position, node in enumerate(graph.get_ordered_ops()):
        if node.get_type_name() not in ("Parameter", "Result"):
            node.friendly_name = str(position)  # OpenVINO's own names differ from run to run.
        if node.get_type_name() != "Constant" or node.get_element_type() != openvino.Type.f32:
            continue
        if node.data.size >= FEWEST_SHARED and (name := names.get(_identity(node.data))):
            given = operations.parameter(node.shape, np.float32, name=f"{position}{_STORED}{name}")
            node.output(0).replace(given.output(0))
            graph.add_parameters([given])
    graph.friendly_name = "partwise"
    return graph


def _with_tensors(graph: Graph, tensors: Tensors) -> Graph:
    for given in graph.get_parameters():
        if name := given.friendly_name.partition(_STORED)[2]:
            tensor = np.asarray(tensors[name], np.float32).reshape(tuple(given.shape))
            given.output(0).replace(operations.constant(tensor, shared_memory=True).output(0))
            graph.remove_parameter(given)
    return graph


def _identity(tensor: np.ndarray) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(tensor, np.float32).data).digest()
