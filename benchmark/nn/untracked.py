"""Call an autograd function without its bookkeeping where no gradient is wanted."""

from collections.abc import Callable
from typing import Any

import torch


class _Forgetful:
    """Stands in for autograd's context."""

    needs_input_grad = ()

    def save_for_backward(self, *tensors: torch.Tensor) -> None:
        pass


def applied(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """`function.apply`, less an overhead that shows in the latency of one window."""

    def apply(*arguments: Any) -> Any:
        if torch.is_grad_enabled():
            return function.apply(*arguments)
        return function.forward(_Forgetful(), *arguments)

    return apply
