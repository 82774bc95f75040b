"""Each layer against the paper's equations, or against the library layer that they describe."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from forms_agree import assert_forms_agree, outcome
from hypothesis import example, given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from bearingbench.proposed.layers.channels import CHANNELS
from bearingbench.proposed.layers.dft_image import DFTImage
from bearingbench.proposed.layers.dilated_views import FEW_CHANNELS, DilatedViews
from bearingbench.proposed.layers.experts import MixtureOfExperts
from bearingbench.proposed.layers.masa_lstm import AdaptiveLSTM, ResidualBlock
from bearingbench.proposed.layers.multi_view_conv import ChannelsFirstNorm, MultiViewConv, PlainConv


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def scrambled(module):
    """Initial weights are tidy enough to hide a mix-up."""
    for parameter in module.parameters():
        nn.init.normal_(parameter, std=0.3)
    return module


@given(st.integers(1, 3), st.integers(1, 300), st.lists(st.sampled_from(CHANNELS), min_size=1, unique=True))
@example(1, 1024, list(CHANNELS))
def test_the_spectrum_is_each_sensors_two_dimensional_dft(sensors, window, channels):
    image, x = DFTImage(sensors, -(-window // 32), channels), torch.randn(2, sensors, window)
    blocks = image.filters(x).unflatten(1, (len(channels), sensors)).numpy()
    spectrum = np.fft.fft2(blocks, (len(channels), np.prod(image.size)), axes=(1, 3), norm="ortho")
    expected = np.concatenate([spectrum.real, spectrum.imag], 1).reshape(2, 2 * image.planes, -1)
    np.testing.assert_allclose(image.spectrum(x).movedim(2, 0), expected, atol=1e-5)


def test_the_spectrum_stays_in_float32_under_autocast():
    image, x = DFTImage(1, 32, CHANNELS), torch.randn(2, 1, 1024)
    with torch.autocast("cpu", torch.bfloat16):
        spectrum = image.spectrum(x)
    assert torch.equal(spectrum, image.spectrum(x))


def test_the_image_starts_as_magnitudes_in_rows_of_bins():
    image, x = DFTImage(2, 32, CHANNELS), torch.randn(2, 2, 1024)
    magnitudes = torch.hypot(*image.spectrum(x).permute(2, 1, 0).chunk(2, -1))
    assert_close(image(x), magnitudes.view(2, 32, 32, 6), rtol=0.06, atol=1e-6)


def test_a_long_windows_neighbouring_bins_are_averaged():
    narrow, wide, x = DFTImage(1, 2, CHANNELS), DFTImage(1, 6, CHANNELS), torch.randn(2, 1, 190)
    assert_close(narrow(x), wide(x).unflatten(2, (2, 3)).mean(3))


@given(
    st.integers(1, 40),
    st.sampled_from([3, FEW_CHANNELS + 1]),
    st.tuples(st.sampled_from([1, 5]), st.integers(1, 9), st.integers(1, 9)),
    st.integers(1, 5),
    st.lists(st.integers(1, 4), min_size=4, max_size=4),
)
@example(32, 32, (5, 4, 4), 3, [1, 1, 2, 3])
@example(1, 3, (1, 2, 2), 2, [1, 2, 3, 4])
def test_fused_views_equal_separate_ones(batch, c_in, size, kernel_size, dilations):
    views, x = DilatedViews(c_in, 32, size, kernel_size, dilations), torch.randn(batch, *size, c_in)
    assert views(x).shape == (batch, size[0], (size[1] + 1) // 2, (size[2] + 1) // 2, 32)
    assert_forms_agree(views, x)


def test_the_kernels_give_the_same_numbers_on_any_number_of_threads(monkeypatch):
    layer, x = MultiViewConv(3, 16, (5, 6, 6), 3, (1, 1, 2, 3), 3, 2), torch.randn(7, 5, 6, 6, 3)
    results = []
    for parts in (1, 3):
        for kernels in ("tap_conv", "row_norm"):
            monkeypatch.setattr(
                f"bearingbench.proposed.kernels.{kernels}.parts_for", lambda _, parts=parts: parts
            )
        results.append(outcome(layer, x))
    assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("kernel_size", [2, 3, 4, 5])
def test_every_view_sees_the_smallest_map(kernel_size):
    views = DilatedViews(4, 16, (5, 2, 2), kernel_size, (1, 2, 3, 4))
    assert views(torch.randn(1, 5, 2, 2, 4)).ne(0).all()


@pytest.mark.parametrize("kernel_size", [2, 3])
def test_the_plain_layer_is_a_three_dimensional_convolution(kernel_size):
    layer, x = PlainConv(3, 4, 5, kernel_size), torch.randn(2, 3, 5, 6, 6)
    padded = F.pad(x, ((kernel_size - 1) // 2, 1) * 3)
    maps = F.conv3d(padded, layer[1].weight.unflatten(1, (3, kernel_size)), stride=(1, 2, 2))
    assert_close(layer(x.movedim(1, -1)).movedim(-1, 1), F.batch_norm(maps, None, None, training=True).relu())


class NormWithSlope(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.norm, self.slope = ChannelsFirstNorm(channels), nn.Parameter(torch.ones(1))

    def forward(self, x):
        return self.norm(x, self.slope)


@given(st.integers(1, 5), st.integers(8, 100), st.booleans())
def test_the_fused_norm_equals_batch_norm_and_prelu(channels, count, training):
    torch.manual_seed(0)
    norm = scrambled(NormWithSlope(channels)).train(training)
    assert_forms_agree(norm, 3 + torch.randn(channels, count), tolerance=1e-3)


def test_the_fused_norm_keeps_bfloat16():
    norm, x = scrambled(NormWithSlope(4)), torch.randn(4, 50).bfloat16()
    assert norm(x).dtype is torch.bfloat16
    assert_forms_agree(norm, x, tolerance=1e-2)


@given(st.integers(1, 20), st.integers(1, 7), st.integers(1, 7))
def test_merged_experts_equal_separate_ones(size, experts, top_k):
    torch.manual_seed(0)
    mixture = scrambled(MixtureOfExperts(size, experts, min(top_k, experts)))
    assert_forms_agree(mixture, torch.randn(size, 3, 5))


def test_only_the_top_experts_count_and_keep_their_shares():
    mixture = MixtureOfExperts(1, experts=3, top_k=2)
    mixture.load_state_dict(
        {
            "weight": torch.tensor([1.0, 10, 100]).view(3, 1, 1),
            "bias": torch.ones(3, 1),
            "gate.weight": torch.zeros(3, 1),
            "gate.bias": torch.tensor([0.3, 0.2, 0.5]).log(),
        }
    )
    assert mixture(torch.tensor([[2.0]])).item() == pytest.approx(2 + 0.3 * 3 + 0.5 * 201)


def test_the_multi_view_layer_follows_equations_3_to_18():
    layer = scrambled(MultiViewConv(3, 32, (5, 8, 6), 3, (1, 1, 2, 3), experts=3, top_k=2)).double()
    x = torch.randn(4, 3, 5, 8, 6).double()

    def normalised(maps, norm):
        return F.batch_norm(maps, None, None, norm.weight, norm.bias, training=True)

    def mixed(maps, mixture):
        return mixture(maps.flatten(3).movedim(3, 0)).movedim(0, 3).reshape(maps.shape)

    views = [
        F.conv3d(F.conv3d(x, reduce[..., None, None, None]), kernel, None, (1, 2, 2), *[(1, rate, rate)] * 2)
        for reduce, kernel, rate in zip(
            layer.views.reduce, layer.views.kernels.unflatten(2, (8, 3)), (1, 1, 2, 3), strict=True
        )
    ]
    fused = normalised(torch.cat(views, 1), layer.view_norm)
    by_channel, by_frame = fused.mean(2, keepdim=True), fused.mean(1, keepdim=True)
    product = mixed(by_channel, layer.channel_experts) * mixed(by_frame, layer.frame_experts)
    y = layer.activation(normalised(product, layer.product_norm))
    overall = layer.restore(F.silu(layer.squeeze(y.mean((2, 3, 4)))))
    local = normalised(
        F.conv3d(y, layer.pointwise.weight[..., None, None, None]), layer.pointwise_norm
    ).relu()
    expected = torch.sigmoid(overall[..., None, None, None] * local)
    assert_close(layer(x.movedim(1, -1)).movedim(-1, 1), 2 * expected - 1)


def test_the_residual_block_is_a_convolution_with_instance_norm_along_the_steps():
    block, x = scrambled(ResidualBlock(6)), torch.randn(2, 5, 6)
    mixed = F.conv1d(x.mT, block.conv.weight.view(6, 3, 6).mT, padding=1)
    expected = F.gelu(F.instance_norm(mixed, weight=block.norm.weight, bias=block.norm.bias))
    assert_close(block(x), x + expected.mT)


def test_without_its_three_parts_the_cell_is_an_lstm():
    ours = AdaptiveLSTM(6, 4, heads=2, state_fusion=False, adaptive=False, attention=False)
    library, x = nn.LSTM(6, 4, batch_first=True), torch.randn(3, 5, 6)
    order = torch.arange(16).view(4, 4)[[0, 1, 3, 2]].flatten()  # PyTorch has the output gate last
    ours.load_state_dict(
        {
            "from_input.weight": library.weight_ih_l0[order],
            "from_input.bias": (library.bias_ih_l0 + library.bias_hh_l0)[order],
            "from_state.weight": library.weight_hh_l0[order],
        }
    )
    assert_close(ours(x), library(x)[0][:, -1])


def test_the_cell_follows_equations_25_to_37():
    lstm = scrambled(AdaptiveLSTM(6, 8, heads=2, state_fusion=True, adaptive=True, attention=True))
    attention = nn.MultiheadAttention(8, 2, bias=False)
    attention.in_proj_weight = lstm.attention.project.weight
    attention.out_proj.weight = lstm.attention.output.weight
    x = torch.randn(3, 5, 6)
    cell, states, raw_states = 0, [torch.zeros(3, 8)] * 2, []
    for y in x.unbind(1):
        past = lstm.fusion(torch.cat([states[-1], states[-2]], 1))
        i, f, o, s = (lstm.from_input(y) + lstm.from_state(past)).chunk(4, 1)
        cell = lstm.alpha * f.sigmoid() * cell + lstm.beta * i.sigmoid() * s.tanh()
        raw_states.append(o.sigmoid() * cell.tanh())
        so_far = torch.stack(raw_states)
        states.append(lstm.attention.norm(so_far + attention(so_far, so_far, so_far)[0])[-1])
    assert_close(lstm(x), states[-1])
