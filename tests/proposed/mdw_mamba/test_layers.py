"""MDW-Mamba's layers, against their plain forms and against other libraries."""

from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import pywt
import torch
import torch.nn.functional as F
from forms_agree import assert_forms_agree
from hypothesis import given
from hypothesis import strategies as st
from mambapy.mamba import MambaBlock, MambaConfig
from torch import nn

from bearingbench.proposed.forms import plain_forms
from bearingbench.proposed.layers.batch_norm import BatchNormReLU
from bearingbench.proposed.layers.channels import CHANNELS, FilteredChannels
from bearingbench.proposed.layers.mamba import Mamba, Projection
from bearingbench.proposed.layers.mixed_conv import MixedConv
from bearingbench.proposed.layers.wavelet import Wavelet

widths, lengths = st.integers(1, 70), st.integers(1, 40)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 7, 10, 11, 16, 21])
def test_filtered_channels_match_numpy(size):
    x = torch.randn(2, 2, 300)
    padded = np.pad(x.numpy(), [(0, 0), (0, 0), (size // 2, (size - 1) // 2)])
    spans = np.lib.stride_tricks.sliding_window_view(padded, size, -1)
    expected = np.concatenate([x, spans.mean(-1), np.median(spans, -1)], 1)
    np.testing.assert_allclose(FilteredChannels(size)(x), expected, atol=1e-6)
    np.testing.assert_allclose(FilteredChannels(size, ["median"])(x), expected[:, 4:], atol=1e-6)
    with plain_forms():
        np.testing.assert_allclose(FilteredChannels(size)(x), expected, atol=1e-6)


@given(st.integers(1, 12), st.integers(1, 70), st.lists(st.sampled_from(CHANNELS), min_size=1, max_size=3))
def test_filtered_channels_match_their_plain_form_even_at_a_nan(size, length, names):
    layer, x = FilteredChannels(size, names), torch.randn(2, length, 3).mT
    x[0, 1, length // 2] = torch.nan
    with plain_forms():
        expected = layer(x)
    torch.testing.assert_close(layer(x), expected, equal_nan=True)


@pytest.mark.parametrize("name", ["db1", "db2", "db4", "sym5", "bior2.2"])
@pytest.mark.parametrize("length", [1, 2, 7, 32])
def test_wavelets_match_pywavelets_and_reconstruct(name, length):
    x, wavelet = torch.randn(2, length, 3, dtype=torch.float64), Wavelet(name)
    bands = wavelet.split(x)
    np.testing.assert_allclose(torch.stack(bands), pywt.dwt(x.numpy(), name, "periodization", 1), atol=1e-9)
    np.testing.assert_allclose(wavelet.merge(*bands, length), x, atol=1e-9)


class Bands(nn.Module):
    def __init__(self, name):
        super().__init__()
        self.wavelet = Wavelet(name)

    def forward(self, x):
        low, high = self.wavelet.split(x)
        return self.wavelet.merge(low.sin(), 2 * high, x.shape[1])


@given(st.sampled_from(["db1", "db2", "sym5", "bior2.2"]), lengths, widths)
def test_wavelets_match_their_plain_form(name, length, channels):
    torch.manual_seed(0)
    assert_forms_agree(Bands(name), torch.randn(2, length, channels))


@given(st.integers(1, 150), st.integers(1, 150), st.integers(86, 100), st.booleans())
def test_a_projection_matches_its_plain_form(inputs, outputs, length, bias):
    torch.manual_seed(0)
    assert_forms_agree(Projection(inputs, outputs, bias), torch.randn(3, length, inputs))


class Gated(nn.Module):
    def __init__(self, conv, batch, per_channel=True):
        super().__init__()
        shape = batch, len(conv.dilations), conv.weight.shape[3] if per_channel else 1
        self.conv, self.gates = conv, nn.Parameter(torch.rand(shape) + 0.5)

    def forward(self, x):
        return self.conv(x, self.gates)


@given(
    widths,
    widths,
    lengths,
    st.sampled_from([1, 3, 5, 7]),
    st.sampled_from([(1,), (1, 1, 2, 3), (4, 2)]),
    st.integers(1, 3),
    st.booleans(),
)
def test_mixed_conv_matches_its_plain_form(c_in, c_out, length, size, dilations, stride, per_channel):
    torch.manual_seed(0)
    layer = Gated(MixedConv(c_in, c_out, size, dilations, stride), 3, per_channel)
    x = torch.randn(3, c_in, length)
    assert_forms_agree(layer, x)
    assert_forms_agree(layer, x, 0.05, partial(torch.autocast, "cpu"))
    assert_forms_agree(layer.double(), x.double(), 1e-10)  # the matrix products that a GPU runs


def test_mixed_conv_refuses_another_channel_count():
    with pytest.raises(ValueError, match="takes 3 channels, not 6"):
        MixedConv(3, 8, 5, (1,))(torch.randn(1, 6, 20))


@given(widths, st.integers(2, 40), st.booleans(), st.sampled_from([0, 30]), st.sampled_from([3, 8]))
def test_batch_norm_matches_its_plain_form(channels, length, training, offset, batch):
    torch.manual_seed(0)
    layer = BatchNormReLU(channels).train(training)
    for values in (layer.weight, layer.bias, layer.running_mean):
        nn.init.normal_(values)
    assert_forms_agree(layer, torch.randn(batch, channels, length) + offset)


@given(st.integers(1, 40), lengths, st.integers(1, 9), st.integers(1, 5))
def test_mamba_matches_its_plain_form(width, length, state, conv):
    torch.manual_seed(0)
    assert_forms_agree(Mamba(width, state, conv), torch.randn(2, length, width))


def test_layers_keep_bfloat16_under_autocast_and_stay_near_their_plain_forms():
    x, autocast = torch.randn(3, 40, 40), partial(torch.autocast, "cpu")
    for layer in (Mamba(40), Bands("db2"), MixedConv(40, 35, 3, (1, 2))):
        assert_forms_agree(layer, x, 0.05, autocast)
        with autocast():
            assert layer(x).dtype is torch.bfloat16


def test_mamba_takes_the_weights_of_another_implementation():
    ours, theirs, x = Mamba(24), MambaBlock(MambaConfig(24, 1)), torch.randn(2, 13, 24)
    ours.load_state_dict(theirs.state_dict())
    torch.testing.assert_close(ours(x), theirs(x))


def test_mamba_starts_as_published():
    layer = Mamba(64)
    steps = F.softplus(layer.dt_proj.bias)
    assert 1e-3 <= steps.min() < 2e-3 and 0.05 < steps.max() <= 0.1
    torch.testing.assert_close(layer.A_log.exp()[5], torch.arange(1.0, 17))
    assert [name for name, p in layer.named_parameters() if hasattr(p, "_no_weight_decay")] == ["A_log", "D"]


def test_layers_split_their_work_between_threads():
    @contextmanager
    def threads(count):
        before = torch.get_num_threads()
        torch.set_num_threads(count)
        try:
            yield
        finally:
            torch.set_num_threads(before)

    with threads(2):
        for layer in (Gated(MixedConv(9, 9, 5, (1, 2), 2), 5), Mamba(20)):
            assert_forms_agree(layer, torch.randn(5, 9, 20))
        assert_forms_agree(Bands("db2"), torch.randn(5, 9, 20))
        assert_forms_agree(Projection(130, 100), torch.randn(7, 101, 130))
