"""Gradients of gradients, as a penalty on gradients needs, from a fused layer's plain form."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from bearingbench.nn import fusion


def layer_gradients(
    layer: nn.Module, inputs: Sequence[Tensor], d_y: Tensor, then: Callable[[Tensor], Tensor] = lambda y: y
) -> list[Tensor | None]:
    """`inputs` are the layer's input and parameters. `d_y` belongs to what `then` makes of its output."""

    def plain_form(x: Tensor, *weights: Tensor) -> Tensor:
        state = {
            name: values.clone() for name, values in layer.named_buffers()
        }  # they have counted this batch
        state.update(zip(dict(layer.named_parameters()), weights, strict=True))
        with fusion.switched_off():
            return then(torch.func.functional_call(layer, state, x))

    return fusion.plain_gradients(plain_form, inputs, d_y)
