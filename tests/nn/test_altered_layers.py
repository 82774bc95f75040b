"""What a method or a plug-in may do to PyTorch's layers, it may do to the fused ones."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.autograd import forward_ad
from torch.nn.modules.batchnorm import _BatchNorm

from bearingbench.baselines.blocks import conv_norm_relu
from bearingbench.baselines.dca_bigru import Unit
from bearingbench.baselines.wdcnn import WDCNN
from bearingbench.nn import fusion, linear
from bearingbench.proposed.layers.multi_view_conv import ChannelsFirstNorm
from bearingbench.proposed.mdw_mamba import MOMConv
from bearingbench.proposed.specnet import Bursts

BLOCKS = pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: conv_norm_relu(4, 8, 3), (8, 4, 1, 9)),
        (lambda: Unit(3, 6, 2), (8, 3, 1, 9)),
        (lambda: WDCNN(3), (8, 1, 1024)),
        (lambda: Bursts(32), (8, 32, 16)),
        (lambda: MOMConv(3, 8, 3, 1, "channel", "mean"), (8, 3, 20)),
        (lambda: ChannelsFirstNorm(5), (5, 40)),
    ],
    ids=["conv-norm-relu", "dca-bigru", "wdcnn", "specnet", "mdw-mamba", "mom-masa-lstm"],
)


def norms_of(block):
    return [layer for layer in block.modules() if isinstance(layer, _BatchNorm)]


@BLOCKS
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    "changes", [{"track_running_stats": False}, {"running_mean": None, "running_var": None}], ids=str
)
def test_batch_norms_that_keep_no_statistics(make, shape, training, changes):
    torch.manual_seed(0)
    block, x = make().train(training).requires_grad_(False), torch.randn(shape)
    for norm in norms_of(block):
        for name, value in changes.items():
            setattr(norm, name, value)
    twin = copy.deepcopy(block)
    with fusion.switched_off():
        expected = twin(x)
    with torch.no_grad():
        torch.testing.assert_close(block(x), expected, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(block.state_dict(), twin.state_dict())


@BLOCKS
def test_a_forward_hook_on_an_inner_layer_fires(make, shape):
    block, outputs = make().eval(), []
    norms_of(block)[0].register_forward_hook(lambda layer, inputs, output: outputs.append(output))
    with torch.no_grad():
        block(torch.randn(shape))
    assert len(outputs) == 1


class Doubled(torch.Tensor):
    """As a quantised weight does, it stands for other values than its memory holds."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*args, **(kwargs or {}))
        return 2 * result if function is nn.functional.linear else result


@pytest.mark.parametrize("convert", [torch.Tensor.to_sparse, lambda weight: weight.as_subclass(Doubled)])
def test_an_unusual_weight_is_left_to_pytorch(convert):
    x, weight = torch.ones(64, 256), convert(torch.eye(256))
    assert torch.equal(linear.linear(x, weight), nn.functional.linear(x, weight))


@pytest.mark.filterwarnings("ignore::FutureWarning")  # from within PyTorch
@torch.no_grad()
def test_forward_mode_derivatives_are_left_to_pytorch():
    x = torch.ones(64, 256)
    with forward_ad.dual_level():
        y = linear.linear(forward_ad.make_dual(x, 3 * x), torch.eye(256))
        assert torch.equal(forward_ad.unpack_dual(y).tangent, 3 * x)


@given(st.integers(8, 40), st.integers(1, 70), st.integers(1, 70), st.booleans(), st.booleans())
def test_a_linear_layer_with_strided_tensors(rows, inputs, outputs, frozen, has_bias):
    torch.manual_seed(0)
    x, weight, bias = (
        torch.randn(inputs, rows).T,
        torch.randn(inputs, outputs).T,
        torch.randn(outputs, 2)[:, 0],
    )
    wanted = [values.requires_grad_() for values in (x, *[weight] * (not frozen), *[bias] * has_bias)]
    upstream = torch.randn(outputs).expand(rows, -1)

    def outcome(function):
        y = function(x, weight, bias if has_bias else None)
        return y, *torch.autograd.grad(y, wanted, upstream)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linear, "FEWEST_PRODUCTS", 0)
        found = outcome(linear.linear)
    assert "_Convolution" in str(found[0].grad_fn.next_functions)
    torch.testing.assert_close(found, outcome(nn.functional.linear), rtol=1e-4, atol=1e-4)
