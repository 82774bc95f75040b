"""Fused layers against their plain forms, forward and backward."""

import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from timm.models.swin_transformer import SwinTransformerBlock

import bearingbench as bb
from bearingbench.baselines import fused
from bearingbench.baselines.liconvformer import BroadcastAttention
from bearingbench.baselines.lite import Stem
from bearingbench.baselines.mscnn import LongConv
from bearingbench.baselines.resnest import FusedSplitAttention
from bearingbench.baselines.swin import FusedAttention, FusedBlock
from bearingbench.baselines.tar import EncoderLayer
from bearingbench.nn import fusion


def assert_same_as_plain(layer, *shape):
    x = torch.randn(shape, requires_grad=True)
    with fusion.switched_off():
        expected = layer(x)
    actual, upstream, wanted = layer(x), torch.randn_like(expected), [x, *layer.parameters()]
    torch.testing.assert_close(
        [actual, *torch.autograd.grad(actual, wanted, upstream)],
        [expected, *torch.autograd.grad(expected, wanted, upstream)],
        rtol=1e-4,
        atol=2e-4,
    )


@pytest.fixture(autouse=True, scope="module")
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("size", [(1, 1), (1, 2), (2, 1), (2, 2), (1, 3), (4, 1), (3, 3)])
@given(
    kernel=st.sampled_from([1, 3]),
    stride=st.integers(1, 2),
    groups=st.integers(1, 2),
    bias=st.booleans(),
    batch=st.sampled_from([1, 3]),
)
def test_convolution(size, kernel, stride, groups, bias, batch):
    assert_same_as_plain(
        fused.Conv2d(4, 6, kernel, stride, kernel // 2, groups=groups, bias=bias), batch, 4, *size
    )


@given(length=st.integers(1, 300))
def test_long_convolution(length):
    assert_same_as_plain(LongConv(16, 3), 2, 16, 1, length)


def test_long_convolution_of_one_channel():
    assert_same_as_plain(LongConv(1, 3), 2, 1, 1, 57)


def test_the_encoder_of_tar():
    assert_same_as_plain(EncoderLayer().eval(), 2, 9, 64)


@pytest.mark.parametrize(
    ("make", "shape"),
    [(EncoderLayer, (2, 9, 64)), (EncoderLayer, (1, 257, 64)), (lambda: LongConv(16, 32), (2, 16, 1, 170))],
)
def test_bfloat16_stays_within_a_hundredth(make, shape):
    layer, x = make().eval(), torch.randn(shape)
    with torch.autocast("cpu", torch.bfloat16):
        actual = layer(x)
    assert (actual - layer(x)).norm() < 0.01 * layer(x).norm()


@pytest.mark.parametrize(("name", "timm_name"), [("resnet18", "resnet18"), ("resnest", "resnest14d")])
def test_the_image_networks_are_timms(name, timm_name):
    ours = bb.create_model(name, **{"variant": timm_name} if name == "resnest" else {}).backbone.eval()
    theirs = timm.create_model(timm_name, num_classes=10, in_chans=1).eval()
    for layer in theirs.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(layer.weight)  # timm starts each block's last at zero
    ours.load_state_dict(theirs.state_dict())
    images = torch.randn(8, 1, 32, 32)
    torch.testing.assert_close(ours(images), theirs(images), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("size", [(8, 8), (2, 4), (1, 1), (3, 9)])
def test_a_block_of_swin(size):
    block = SwinTransformerBlock(64, size, num_heads=2, window_size=4, shift_size=2, mlp_ratio=1)
    torch.nn.init.normal_(block.attn.relative_position_bias_table)
    block.__class__, block.attn.__class__ = FusedBlock, FusedAttention
    assert_same_as_plain(block, 8, *size, 64)


@pytest.mark.parametrize(("channels", "length"), [(1, 101), (3, 4)])
def test_the_stem_of_lite(channels, length):
    assert_same_as_plain(Stem(channels), 2, channels, 1, length)


def test_broadcast_attention_with_weights_that_do_not_add_up_to_one():
    layer = BroadcastAttention(4)
    layer.dropout = torch.nn.Threshold(1 / 9, 0)  # it drops the same weights every time
    assert_same_as_plain(layer, 2, 1, 9, 4)


@pytest.mark.parametrize("side", [1, 2, 5])
def test_split_attention(side):
    assert_same_as_plain(FusedSplitAttention(8, norm_layer=torch.nn.BatchNorm2d), 8, 8, side, side)


@pytest.mark.parametrize("p", [0.1, 0.5])
def test_dropout_drops_its_share_everywhere_and_keeps_the_mean(p):
    x = torch.ones(201, 7, 1, 143).to(memory_format=torch.channels_last).requires_grad_()
    torch.manual_seed(0)
    y = fused.Dropout(p)(x)
    assert y.unique().tolist() == pytest.approx([0, 1 / (1 - p)])
    assert (y == 0).float().mean((0, 2, 3)).tolist() == pytest.approx([p] * 7, abs=0.012)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)
    torch.manual_seed(0)
    assert torch.equal(fused.Dropout(p)(x), y)
    assert torch.equal(fused.Dropout(p).eval()(x), x)
