"""Envelope spectra, and what class names mean."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bearingbench.nn.orders import CONDITIONS, EnvelopeSpectra, _between_blocks, condition_indices, read_lines


@pytest.mark.parametrize(
    "names",
    [
        ("healthy", "outer", "inner", "ball"),
        ("Normal", "Outer race", "InnerRaceFault", "rolling_element"),
        ("good bearing", "OR007", "IR-014", "roller defect"),
        ("ok", "BPFO", "bpfi", "BSF"),
    ],
)
def test_a_class_is_known_by_the_meaning_of_its_name(names):
    assert [CONDITIONS[index] for index in condition_indices(names)] == ["healthy", "outer", "inner", "ball"]
    assert condition_indices(names[::-1]) == [3, 2, 1, 0]


@pytest.mark.parametrize("name", ["cage", "inner+outer", "outer and cage", "abnormal", "ballast", "3", ""])
def test_any_other_class_is_refused_by_name(name):
    with pytest.raises(ValueError, match="healthy, outer, inner, ball") as refusal:
        condition_indices(("healthy", name))
    assert repr(name) in str(refusal.value)


def test_two_sizes_of_one_fault_are_refused():
    with pytest.raises(ValueError, match="'inner-007' and 'inner-014' show at the same orders"):
        condition_indices(("normal", "inner-007", "inner-014"))


@given(
    st.sampled_from([(2048, 4096), (6000, 12_000), (12_000, 12_000), (25_600, 51_200)]), st.floats(40, 300)
)
def test_the_envelope_spectrum_peaks_at_the_rate_of_modulation(size, hertz):
    window, sample_rate = size
    noise = torch.randn(1, 1, window, generator=torch.Generator().manual_seed(0))
    swell = 1 + torch.cos(2 * torch.pi * hertz * torch.arange(window) / sample_rate)
    spectra = EnvelopeSpectra(window, sample_rate)
    levels = spectra(noise * swell).envelope_levels
    assert levels.shape[1] == len(spectra.bands_hz)
    assert levels[0, 0].argmax().item() * spectra.envelope_bin_hz == pytest.approx(hertz, abs=1)


def test_lines_are_read_between_bins_and_are_zero_off_the_axis():
    spectra, hertz = torch.tensor([[[1.0, 3, 7, 9]]]), torch.tensor([[0, 1, 3, -1, 100, torch.nan]])
    assert read_lines(spectra, hertz, bin_hz=2).flatten().tolist() == [1, 2, 5, 0, 0, 0]


@pytest.mark.parametrize(("blocks", "block"), [(8, 4), (5, 64)])
def test_a_floor_is_interpolated_between_its_blocks(blocks, block):
    levels = torch.rand(2, 3, blocks, generator=torch.Generator().manual_seed(0))
    expected = torch.nn.functional.interpolate(levels, scale_factor=block, mode="linear")
    torch.testing.assert_close(_between_blocks(levels, block), expected)
