"""The layers that send a batch to numba kernels, against PyTorch's own."""

import copy

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch import nn

from bearingbench.baselines import fused
from bearingbench.baselines.attention_kernels import attend
from bearingbench.baselines.blocks import RowConv
from bearingbench.nn import fusion, linear, simd

BOTH_PRECISIONS = pytest.mark.parametrize("bf16", [False, True])
HAS_PRODUCTS = {False: True, True: simd.HAS_BFLOAT16 and not simd.HAS_AMX}
batches, widths = st.sampled_from([8, 9, 32, 35]), st.integers(4, 70)


def assert_close(actual, expected, tolerance):
    for found, wanted in zip(actual, expected, strict=True):
        limit = tolerance * max(wanted.abs().max().item(), 0.01)
        torch.testing.assert_close(found.double(), wanted.double(), rtol=0, atol=limit)


def assert_kernel_is_right(layer, shapes, bf16, kernel):
    """Against float64, on values that bfloat16 holds exactly."""
    torch.manual_seed(0)
    for weight in layer.parameters():
        weight.data.copy_(torch.randn_like(weight).bfloat16())
    inputs = [torch.randn(shape).bfloat16() for shape in shapes]
    oracle, exact = copy.deepcopy(layer).double(), [x.double().requires_grad_() for x in inputs]
    inputs = [(x if bf16 else x.float()).requires_grad_() for x in inputs]
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        actual = layer(*inputs)
    expected, upstream = oracle(*exact), torch.randn_like(actual)
    assert kernel in str([actual.grad_fn, actual.grad_fn.next_functions]) and actual.dtype == inputs[0].dtype
    assert_close(
        [actual, *torch.autograd.grad(actual, [*inputs, *layer.parameters()], upstream)],
        [expected, *torch.autograd.grad(expected, [*exact, *oracle.parameters()], upstream.double())],
        5e-3 if bf16 else 2e-5,
    )
    assert_close(layer.buffers(), oracle.buffers(), 2e-5)


@st.composite
def geometries(draw):
    size, kernel, stride, padding, dilation = (
        draw(st.tuples(st.integers(*limits), st.integers(*limits)))
        for limits in ((1, 5), (1, 3), (1, 2), (0, 2), (1, 2))
    )
    assume(all(size[i] + 2 * padding[i] > dilation[i] * (kernel[i] - 1) for i in range(2)))
    return size, (kernel, stride, padding, dilation)


@BOTH_PRECISIONS
@given(geometries(), batches, widths, widths, st.integers(1, 2), st.booleans())
def test_convolution(bf16, geometry, batch, inputs, outputs, groups, bias):
    if bf16:
        inputs, outputs = inputs + inputs % 2, outputs + outputs % 2
    layer = fused.Conv2d(groups * inputs, groups * outputs, *geometry[1], groups, bias)
    layer.to(memory_format=torch.channels_last if batch % 2 else torch.contiguous_format)
    if HAS_PRODUCTS[bf16]:
        assert_kernel_is_right(layer, [(batch, groups * inputs, *geometry[0])], bf16, "_Convolution")


@BOTH_PRECISIONS
@given(geometries(), batches, st.integers(2, 70), st.integers(0, 20))
def test_depthwise_convolution(bf16, geometry, batch, channels, longer):
    kernel, stride, padding, dilation = (across for _, across in geometry[1])
    layer = RowConv(channels, channels, kernel, stride, padding, dilation, bias=False, groups=channels)
    assert_kernel_is_right(layer, [(batch, channels, 1, geometry[0][1] + longer)], bf16, "_Depthwise")


def test_a_lone_window_takes_the_dilated_kernel():
    layer = RowConv(5, 5, 20, 1, 19, 2, bias=False, groups=5)
    assert_kernel_is_right(layer, [(1, 5, 1, 99)], False, "_Depthwise")


@BOTH_PRECISIONS
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("shape", "outputs"), [((3, 11, 4098), 66), ((4999, 2), 1000), ((1025, 4100), 2)])
def test_linear_layer(bf16, threads, shape, outputs, request):
    if not HAS_PRODUCTS[bf16]:
        pytest.skip("this processor leaves bfloat16 products to PyTorch")
    before, layer = torch.get_num_threads(), nn.Linear(shape[-1], outputs)
    request.addfinalizer(lambda: torch.set_num_threads(before))
    torch.set_num_threads(threads)
    linear.fuse_linear_layers(layer)
    assert_kernel_is_right(layer, [shape], bf16, "_Convolution")


@given(st.integers(1, 3), st.integers(1, 17), st.integers(1, 3), st.integers(1, 40))
def test_window_attention(places, tokens, heads, width):
    torch.manual_seed(0)
    qkv, bias = torch.randn(2 * places, tokens, 3 * heads, width), torch.randn(places, heads, tokens, tokens)
    inputs = qkv.requires_grad_(), bias.requires_grad_()
    actual = attend(qkv, bias)
    parts, upstream = qkv.transpose(1, 2).chunk(3, 1), torch.randn_like(actual)
    expected = nn.functional.scaled_dot_product_attention(*parts, bias.repeat(2, 1, 1, 1)).transpose(1, 2)
    torch.testing.assert_close(
        [actual, *torch.autograd.grad(actual, inputs, upstream)],
        [expected, *torch.autograd.grad(expected, inputs, upstream)],
        rtol=1e-4,
        atol=1e-4,
    )


def test_a_matrix_product_in_scoring():
    left, right = torch.randn(131, 227), torch.randn(333, 227).T
    with torch.no_grad():
        assert_close([linear.matmul(left, right)], [left.double() @ right.double()], 1e-5)


@BOTH_PRECISIONS
@given(
    kind=st.sampled_from([fused.BatchNorm2d, fused.BatchNormReLU]),
    shape=st.tuples(batches, st.sampled_from([1, 4, 7, 16, 32, 113]), st.integers(1, 2), st.integers(1, 9)),
    has_shortcut=st.booleans(),
    training=st.booleans(),
    momentum=st.sampled_from([0.1, None]),
)
def test_batch_norm(bf16, kind, shape, has_shortcut, training, momentum):
    layer = kind(shape[1], eps=1e-3, momentum=momentum)
    layer(torch.linspace(-1, 3, 4 * shape[1]).view(2, -1, 1, 2))
    assert_kernel_is_right(layer.train(training), [shape] * (1 + has_shortcut), bf16, "_NormReLU")


def test_batch_norm_keeps_its_digits_far_from_zero_and_passes_on_a_nan():
    x = 1000 + torch.randn(32, 4, 1, 1024, generator=torch.Generator().manual_seed(0))
    assert_close([fused.BatchNorm2d(4)(x)], [nn.BatchNorm2d(4).double()(x.double())], 1e-4)
    x[3, 1, 0, 5] = torch.nan
    assert fused.BatchNormReLU(4)(x).isnan().all((0, 2, 3)).tolist() == [False, True, False, False]


@pytest.fixture
def stack():
    torch.manual_seed(0)
    depthwise = fused.Conv2d(32, 32, (1, 3), padding=(0, 1), groups=32, bias=False)
    return nn.Sequential(fused.Conv2d(32, 32, 3, padding=1), depthwise, fused.BatchNormReLU(32))


def test_a_penalty_on_gradients_has_gradients(stack):
    x = torch.randn(8, 32, 1, 3, requires_grad=True)

    def gradients():
        slope = torch.autograd.grad(stack(x).square().sum(), x, create_graph=True)[0]
        return torch.autograd.grad(slope.square().sum(), [x, stack[0].weight, stack[1].weight])

    with fusion.switched_off():
        expected = gradients()
    assert_close(gradients(), expected, 1e-4)


@pytest.mark.filterwarnings("ignore")
def test_a_trace_follows_its_input(stack):
    first, second = torch.randn(2, 8, 32, 1, 3)
    assert_close([torch.jit.trace(stack.eval(), first)(second)], [stack(second)], 1e-5)


@pytest.mark.parametrize(("layer", "shape"), [(0, (8, 40, 2, 2)), (1, (8, 8, 1, 2)), (2, (8, 40, 2, 2))])
def test_a_wrong_shape_is_pytorchs_error(stack, layer, shape):
    with pytest.raises(RuntimeError):
        stack[layer](torch.zeros(shape))
