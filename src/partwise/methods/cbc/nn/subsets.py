"""A network with only some of its components, for work that would otherwise cost all of them."""

import copy
from collections.abc import Mapping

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


def narrowed(network: CBC, positions: Tensor, replaced: Mapping[str, Tensor] | None = None) -> CBC:
    """A view of the components at `positions`, through which gradients reach `network`.

    It takes the tensors in `replaced` as they are, and shares those that count no components.
    """
    state = network.state_dict(keep_vars=True)
    tensors = {**state, **(replaced or {})}
    for name in (state.keys() & COMPONENT_DIMENSION.keys()).difference(replaced or ()):
        chosen = positions.to(state[name].device)
        tensors[name] = state[name].index_select(COMPONENT_DIMENSION[name], chosen)
    # deepcopy takes whatever its memo lists in place of a copy.
    return copy.deepcopy(network, {id(state[name]): tensors[name] for name in state})
