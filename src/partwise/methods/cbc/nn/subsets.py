"""A network with only some of its components, for work that would otherwise cost all of them."""

import copy

import torch
from torch import Tensor

from partwise.methods.cbc.nn.network import CBC

# The tensors that have an entry for each component, and the dimension that counts them.
COMPONENT_DIMENSION = {
    "components.values": 0,
    "detection.centre": 0,
    "detection.log_sigma": 0,
    "detection.parts": 0,
    "detection.slope": 0,
    "reasoning.a": 2,
    "reasoning.allowed": 1,
    "reasoning.b": 2,
    "reasoning.prior_logits": 0,
}


@torch.no_grad()
def narrowed(network: CBC, positions: Tensor) -> CBC:
    """A view of the components at `positions`. It shares the tensors that count no components."""
    state = network.state_dict(keep_vars=True)
    tensors = {id(tensor): tensor for tensor in state.values()}
    for name in state.keys() & COMPONENT_DIMENSION.keys():
        chosen = positions.to(state[name].device)
        tensors[id(state[name])] = state[name].index_select(COMPONENT_DIMENSION[name], chosen)
    # deepcopy takes whatever its memo lists in place of a copy.
    return copy.deepcopy(network, tensors)
