"""DCA-BiGRU's unit as one autograd function: a convolution, batch norm, Meta-ACON and perhaps pooling.

The batch norm and Meta-ACON's beta need only each window's moments. So two kernels pass over the signal, and
two go back. The small sums between them are NumPy's, since PyTorch would take longer to call than to do them.
"""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from bearingbench.baselines import acon_kernels as kernels
from bearingbench.baselines.blocks import halving_pool
from bearingbench.nn.launch import parts_for
from bearingbench.nn.second_order import layer_gradients
from bearingbench.nn.untracked import applied


class _BatchNorm:
    """Normalises the `means` (batch, channels) of windows that have this `length` and these `variances`."""

    def __init__(
        self, layer: Any, weight: ndarray, bias: ndarray, means: ndarray, variances: Any = 0, length: int = 1
    ) -> None:
        mean, variance = running_mean, running_var = layer.running_mean.numpy(), layer.running_var.numpy()
        if layer.training:
            count, batches = len(means) * length, layer.num_batches_tracked.numpy()
            mean = means.sum(0) / len(means)
            variance = ((means - mean) ** 2 + variances).sum(0) / len(means)
            batches += 1
            momentum = 1 / int(batches) if layer.momentum is None else layer.momentum
            running_mean += momentum * (mean - running_mean)
            running_var += momentum * (variance * (count / (count - 1)) - running_var)
        self.share = layer.training / len(means)  # of one window, in the statistics
        self.mean, self.inverse = mean.copy(), 1 / np.sqrt(variance + np.float32(layer.eps))
        self.scale, self.normal = weight * self.inverse, (means - mean) * self.inverse
        self.result = self.normal * weight + bias

    def gradients(self, d_result: ndarray, d_weight: Any = 0, d_bias: Any = 0) -> tuple[ndarray, ...]:
        """Of the means, the weight and the bias. The last two may have a start from elsewhere."""
        d_weight, d_bias = (d_result * self.normal).sum(0) + d_weight, d_result.sum(0) + d_bias
        return (d_result - (self.normal * d_weight + d_bias) * self.share) * self.scale, d_weight, d_bias


def _steps(rows: Tensor) -> Tensor:
    return rows.squeeze(2).mT.contiguous()


def _rows(steps: Tensor) -> Tensor:
    return steps.unsqueeze(1).permute(0, 3, 1, 2)


class _Unit(torch.autograd.Function):
    @staticmethod
    @np.errstate(all="ignore")  # a run that diverges is reported by its loss
    def forward(
        ctx: Any, unit: Any, dtype: torch.dtype, pooled: bool, rows: Tensor, *weights: Tensor
    ) -> Tensor:
        conv, norm, acon = unit
        _, first_norm, _, second_norm, _ = acon.beta
        offset, weight, bias, p1, p2, *beta_weights = (values.numpy() for values in weights[1:])
        first, second = beta_weights[:4], beta_weights[4:]  # a linear layer's two, and its batch norm's

        inputs, taps = (values.to(dtype, memory_format=torch.channels_last) for values in (rows, weights[0]))
        x = _steps(torch.conv2d(inputs, taps, None, conv.stride))  # its bias, `offset`, only moves the means
        (batch, length, channels), parts = x.shape, parts_for(len(x))
        means, variances = np.empty((2, batch, channels), np.float32)
        kernels.moments(x, means, variances, parts)

        averages = _BatchNorm(norm, weight, bias, means + offset, variances, length)
        hidden = _BatchNorm(first_norm, first[2], first[3], averages.result @ first[0].T + first[1])
        logits = _BatchNorm(second_norm, second[2], second[3], hidden.result @ second[0].T + second[1])
        beta = 1 / (1 + np.exp(-logits.result))

        centre = averages.mean - offset
        given = x, averages.scale, bias - centre * averages.scale, p1.ravel(), p2.ravel(), beta
        y = x.new_empty(batch, length // 2 if pooled else length, channels)
        rises = y.new_empty(y.shape if pooled else (1, 1, 1))
        kernels.activate(*given, pooled, y, rises, parts)

        ctx.save_for_backward(rows, *weights, inputs, taps, x, rises)
        ctx.unit, ctx.pooled, ctx.stride = unit, pooled, conv.stride
        ctx.kept = given[1:], means, centre, averages, hidden, logits, first[0], second[0]
        return _rows(y)

    @staticmethod
    @np.errstate(all="ignore")
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        *arguments, inputs, taps, x, rises = ctx.saved_tensors
        if torch.is_grad_enabled():
            return (
                None,
                None,
                None,
                *layer_gradients(ctx.unit, arguments, d_y, *[halving_pool()] * ctx.pooled),
            )
        given, means, centre, averages, hidden, logits, first, second = ctx.kept
        (batch, length, channels), parts, beta = x.shape, parts_for(len(x)), given[-1]

        d_x, d_vectors, d_beta = (
            torch.empty_like(x),
            np.empty((batch, 4, channels), np.float32),
            np.empty_like(beta),
        )
        kernels.differentiate(x, *given, rises, ctx.pooled, _steps(d_y), d_x, d_vectors, d_beta, parts)
        totals = d_vectors.sum(0)
        (d_scale, d_shift), (d_p1, d_p2) = totals[:2], totals[2:, :, None, None]

        d_second, *d_second_norm = logits.gradients(d_beta * beta * (1 - beta))
        d_first, *d_first_norm = hidden.gradients(d_second @ second)
        d_means, d_weight, d_bias = averages.gradients(
            d_first @ first, (d_scale - centre * d_shift) * averages.inverse, d_shift
        )

        # What reaches x through its moments is a straight line in x.
        slopes = averages.scale * averages.inverse * d_weight * (-averages.share / length)
        kernels.add_line(x, slopes, d_means / length - slopes * means, d_x, parts)
        d_rows, d_taps, _ = torch.ops.aten.convolution_backward(
            _rows(d_x), inputs, taps, None, ctx.stride, (0, 0), (1, 1), False, (0, 0), 1,
            (*ctx.needs_input_grad[3:5], False),
        )  # fmt: skip
        small = (
            d_means.sum(0) + averages.scale * d_shift, d_weight, d_bias, d_p1, d_p2,
            d_first.T @ averages.result, d_first.sum(0), *d_first_norm,
            d_second.T @ hidden.result, d_second.sum(0), *d_second_norm,
        )  # fmt: skip
        return None, None, None, d_rows, d_taps, *map(torch.from_numpy, small)


_apply = applied(_Unit)


def fused_unit(unit: Any, rows: Tensor, dtype: torch.dtype, pooled: bool) -> Tensor:
    """What `unit` makes of the rows, with the convolution and the result in `dtype`."""
    conv, norm, acon = unit
    weights = [conv.weight, conv.bias, norm.weight, norm.bias, acon.p1, acon.p2]  # `parameters` is slow
    weights += [values for layer in list(acon.beta)[:4] for values in (layer.weight, layer.bias)]
    return _apply(unit, dtype, pooled, rows, *weights)
