"""The baselines' sizes and options. tests/zoo/test_contract.py holds what every model must do."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import bearingbench as bb
from bearingbench.baselines.blocks import Shrinkage, pad_same
from bearingbench.baselines.dca_bigru import MetaAcon
from bearingbench.baselines.drsn import ShrinkageUnit
from bearingbench.baselines.images import Reshape, Spectrogram, image_size
from bearingbench.baselines.liconvformer import BroadcastAttention
from bearingbench.baselines.lite import fixed_filters
from bearingbench.baselines.qcnn import QuadraticConv


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("wdcnn", {}, 41_710),
        ("wdcnn", {"window": 2048}, 54_510),
        ("wdcnn", {"num_classes": 5}, 41_205),
        ("resnet18-1d", {}, 3_849_034),
        ("resnet18", {}, 11_175_370),
        ("resnest", {}, 25_454_154),
        ("resnest", {"variant": "resnest26d"}, 15_040_362),
        ("resnest", {"variant": "resnest14d"}, 8_582_602),
        ("swin", {}, 27_502_036),
        ("swin", {"adapted": False}, 27_502_948),
        ("dca-bigru", {}, 124_236),
        ("mscnn", {}, 15_538_298),
        ("cnn-lstm", {}, 52_330),
        ("cnn-lstm", {"convolutions": "paper"}, 44_138),
        ("tar", {}, 3_986_634),
        ("pffnet", {}, 210_634),
        ("dpmarn", {}, 240_826),
        ("qcnn", {}, 145_734),
        ("qcnn", {"window": 2048}, 158_534),
        ("drsn", {}, 11_586),
        ("liconvformer", {}, 322_777),
        ("lite", {}, 9_814 + 33 * 10),  # its paper's count, and the classifier
        ("fft-linear", {}, 10_260),
    ],
)
def test_parameter_counts(name, options, expected):
    assert sum(weight.numel() for weight in bb.create_model(name, **options).parameters()) == expected


@pytest.mark.parametrize(
    ("name", "shortest"),
    [
        ("wdcnn", 1024),
        ("qcnn", 1024),
        ("dca-bigru", 64),
        ("pffnet", 64),
        ("dpmarn", 64),
        ("cnn-lstm", 64),
        ("mscnn", 12),
    ],
)
@settings(max_examples=8)
@given(extra=st.integers(0, 300))
def test_every_window_from_the_shortest_up_runs(name, shortest, extra):
    with pytest.raises(ValueError, match=f"at least {shortest} samples"):
        bb.create_model(name, window=shortest - 1)
    window = shortest + extra
    assert bb.create_model(name, window=window)(torch.randn(2, 1, window)).shape == (2, 10)


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("resnet18", {"image": "wavelet"}),
        ("resnest", {"variant": "resnet50"}),
        ("cnn-lstm", {"convolutions": "narrow"}),
        ("quant", {"trees": 0}),
        ("envelope-rf", {"trees": 0}),
        ("envelope-rf", {"envelope_bands": 2.5}),
        ("envelope-rf", {"spectrum_bands": -1}),
    ],
)
def test_a_bad_option_is_named(name, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        bb.create_model(name, **option)


def test_adabn_takes_the_statistics_of_its_inputs_and_changes_no_weight():
    network = bb.create_model("wdcnn", adabn=True).eval()
    assert network.sees_test_inputs and not bb.create_model("wdcnn").sees_test_inputs
    weights = [weight.clone() for weight in network.parameters()]
    windows = 3 + torch.randn(16, 1, 1024)
    network.adapt(windows.split(8))
    conv, norm = network.features[0][:2]
    torch.testing.assert_close(norm.running_mean, conv(windows).mean((0, 2)))
    assert all(map(torch.equal, network.parameters(), weights)) and not network.training


def test_meta_acon_is_the_papers_formula():
    layer, x = MetaAcon(5).eval(), torch.randn(3, 5, 1, 9)
    u = (layer.p1 - layer.p2) * x
    beta = layer.beta(x.mean((2, 3)))[..., None, None]
    torch.testing.assert_close(layer(x), u * torch.sigmoid(beta * u) + layer.p2 * x)


def test_shrinkage_is_soft_thresholding():
    layer, x = Shrinkage(4).eval(), torch.randn(3, 4, 1, 9)
    level = x.abs().mean((2, 3))
    threshold = (level * layer.share(level))[..., None, None]
    torch.testing.assert_close(layer(x), x - x.clamp(-threshold, threshold))


@given(length=st.integers(1, 50), span=st.integers(2, 12), stride=st.integers(1, 2))
def test_same_padding_divides_the_length_and_puts_an_odd_zero_on_the_right(length, span, stride):
    padded = pad_same(torch.ones(length), span, stride)
    assert len(padded) == (-(-length // stride) - 1) * stride + span
    assert padded.argmax() == (len(padded) - length) // 2


def test_a_quadratic_convolution_starts_as_a_plain_one():
    layer, x = QuadraticConv(2, 3, 3, 1, 1), torch.randn(2, 2, 1, 9)
    torch.testing.assert_close(layer(x), layer.linear(x))


def test_only_the_quadratic_terms_of_qcnn_learn_slowly():
    network = bb.create_model("qcnn")
    groups = network.configure_optimizer(1.0).param_groups
    rates = {weight: group["lr"] for group in groups for weight in group["params"]}
    for name, weight in network.named_parameters():
        assert rates[weight] == (0.03 if "gate" in name or "power" in name else 1.0)


def test_the_shortcut_of_drsn_keeps_every_second_sample_between_channels_of_zeros():
    unit, x = ShrinkageUnit(4, 8, halves=True).eval(), torch.randn(2, 4, 1, 7)
    zeros = torch.zeros(2, 2, 1, 4)
    torch.testing.assert_close(unit(x) - unit.residual(x), torch.cat([zeros, x[..., ::2], zeros], 1))


def test_broadcast_attention_sums_its_keys_over_positions():
    layer, x = BroadcastAttention(4).eval(), torch.randn(2, 1, 9, 4)
    context = (layer.score(x).softmax(2) * layer.keys(x)).sum(2, keepdim=True)
    torch.testing.assert_close(layer(x), layer.output(layer.values(x).relu() * context))


def test_the_fixed_filters_of_lite():
    filters = [taps.tolist() for taps in fixed_filters()]
    assert len(filters) == 17 and sum(map(len, filters)) == 438
    assert filters[1] == [-1, 1, -1, 1] and filters[7] == [1, -1, 1, -1]
    assert filters[13] == [-0.25, -1, -1, -0.25, 0.5, 2, 2, 0.5, -0.25, -1, -1, -0.25]


@pytest.mark.parametrize("convolutions", ["wide", "paper"])
def test_the_cnn_lstm_starts_out_remembering_the_start_of_its_window(convolutions):
    torch.manual_seed(0)
    windows = torch.randn(4, 1, 1024, requires_grad=True)
    bb.create_model("cnn-lstm", convolutions=convolutions)(windows).square().sum().backward()
    start, end = windows.grad[..., :128].norm(), windows.grad[..., -128:].norm()
    assert start > 0.01 * end


def test_swin_standardises_each_frequency_and_its_patches_keep_their_level():
    network = bb.create_model("swin", in_channels=2)
    image = network.front_end(torch.randn(8, 2, 1024).cumsum(-1))
    torch.testing.assert_close(image.mean((0, 3)), torch.zeros(2, 32), atol=1e-4, rtol=0)
    torch.testing.assert_close(image.std((0, 3)), torch.ones(2, 32), atol=0.01, rtol=0)
    silent, soft, loud = (network.backbone.patch_embed(level * image) for level in (0, 1, 2))
    torch.testing.assert_close(loud - soft, soft - silent)


def test_the_spectrogram_is_a_centred_stft():
    windows = torch.randn(3, 1024)
    expected = torch.stft(windows, 62, 33, window=torch.hann_window(62), return_complex=True).abs().log1p()
    torch.testing.assert_close(Spectrogram(1024)(windows[None])[0], expected)


@given(window=st.integers(256, 20_000))
def test_images_have_the_promised_size_and_reshaping_loses_nothing(window):
    windows = torch.randn(1, 2, window)
    image = Reshape(window)(windows)
    assert image.shape == Spectrogram(window)(windows).shape == (1, 2, *image_size(window))
    assert torch.equal(image.flatten(2)[..., :window], windows)


@pytest.mark.parametrize("sample_rate", [12_000, 48_000])
def test_the_envelope_spectrum_peaks_at_the_rate_of_the_impacts(sample_rate):
    time = np.arange(sample_rate // 10) / sample_rate  # bins of 10 Hz
    ringing = [(1 + np.cos(2 * np.pi * hz * time)) * np.sin(2 * np.pi * 3000 * time) for hz in (110, 160)]
    forest = bb.create_model(
        "envelope-rf",
        window=len(time),
        sample_rate=sample_rate,
        in_channels=2,
        envelope_bands=100,
        spectrum_bands=0,
    )
    features = forest[0].transform(np.concatenate(ringing)[None]).reshape(2, 5 + 100)
    assert (10 * (1 + features[:, 5:].argmax(1))).tolist() == [110, 160]
    np.testing.assert_allclose(features[:, 0], 0.75**0.5, rtol=1e-3)
