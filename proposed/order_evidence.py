"""Finds the shaft's speed and each fault's likeliest lines in a window, and describes them in shaft orders.

Nothing here is learned. No feature says where in the spectrum a band lies or how fast the shaft turns,
so a network that reads them has little by which to recognise a machine.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from bearingbench.nn.orders import FAULTS, TINY, EnvelopeSpectra, Spectra, fault_orders, read_lines

SPEED_RANGE = 0.08  # how far the true speed may lie from the given one
FAULT_RANGE = 0.09  # and a fault's rate, through the speed's error and the cage's slip together
STEP = 0.001  # of both searches in a window of one second; longer windows have narrower lines
SHAFT_HARMONICS, SHAFT_ENVELOPE_HARMONICS = 10, 3
NOISE_LEVEL, SURE_LEVEL = 1.2, 7.0  # a shaft harmonic counts from the first level up to the second
CANDIDATES, CANDIDATE_GAP = 3, 0.0125  # rates tried for each fault, and the least share between two
COMB_WEIGHTS = (0.35, 0.3, 0.2, 0.15)  # of a rate's harmonics, in the search
GAP_POINTS = 96  # read between two harmonics, for stronger lines of another origin
SHOULDER_CYCLES = 1.3  # from a line's middle, in cycles a window
MAINS_HZ, HUM_LEVEL = (50.0, 60.0), 2.5
DOMINANT_SHARE = 0.5  # of a window's power, in one line
CLIPPED_SHARE, CLIPPED_TONALITY = 0.75, 0.5  # a square wave has 81% of its power in one line
TONE_TOLERANCE, TONE_TOLERANCE_CYCLES = 0.0018, 0.12  # a share of the rate, plus cycles a window

# Where a candidate is read, as multiples of its rate and of the spacing of its sidebands.
HARMONICS = [(number, 0) for number in range(1, 7)]
SIDEBANDS = [(number, side) for number in (1, 2, 3) for side in (-2, -1, 1, 2)]
MODULATION = [(0, 1), (0, 2), (0, 3)]
FRACTIONS = [(1 / 2, 0), (3 / 2, 0), (1 / 3, 0), (2 / 3, 0)]  # lines here make it another rate's harmonic
LINES = HARMONICS + SIDEBANDS + MODULATION + FRACTIONS
# Of the lines, of locking to the shaft, of the window, of the rate and its band, and of the fault.
FEATURES = (2 * len(LINES) + 9) + 14 + 3 + 5 + len(FAULTS)


class Candidates(NamedTuple):
    """Apart from `shaft_hz` and `features`, each is (batch, FAULTS, CANDIDATES)."""

    shaft_hz: Tensor  # (batch,): the refined speed
    rate_hz: Tensor  # of the impacts
    spacing_hz: Tensor  # of the sidebands
    band: Tensor  # where the rate shows best, as an index of `bands_hz`
    strength: Tensor  # the mean level of its first harmonics in that band
    tonal: Tensor  # whether hum or a distorted tone explains the lines
    features: Tensor  # (batch, FAULTS, CANDIDATES, FEATURES), each of about unit size


def _in_band(values: Tensor, band: Tensor) -> Tensor:
    """Each candidate's own band of (batch, bands, FAULTS, CANDIDATES, points)."""
    return values.gather(1, band[:, None, :, :, None].expand(-1, -1, -1, -1, values.shape[4]))[:, 0]


class OrderEvidence(nn.Module):
    """Turns spectra, speeds and orders into candidates."""

    speeds: Tensor
    stretches: Tensor
    numbers: Tensor
    comb_weights: Tensor
    lines: Tensor
    gaps: Tensor
    mains_hz: Tensor
    shoulders_hz: Tensor
    is_mains: Tensor
    identities: Tensor

    def __init__(self, spectra: EnvelopeSpectra) -> None:
        super().__init__()
        self.seconds = spectra.seconds
        self.bin_hz, self.envelope_bin_hz = spectra.bin_hz, spectra.envelope_bin_hz

        def around_one(reach: float) -> Tensor:
            return 1 + torch.linspace(-reach, reach, 2 * round(reach / STEP * self.seconds) + 1)

        constants = {
            "speeds": around_one(SPEED_RANGE),
            "stretches": around_one(FAULT_RANGE),
            "numbers": torch.arange(1.0, SHAFT_HARMONICS + 1),
            "comb_weights": torch.tensor(COMB_WEIGHTS),
            "lines": torch.tensor(LINES),
            "gaps": torch.arange(3)[:, None] + torch.linspace(0.1, 0.9, GAP_POINTS),
            "mains_hz": torch.tensor(MAINS_HZ),
            "shoulders_hz": torch.tensor([-SHOULDER_CYCLES, SHOULDER_CYCLES]) / self.seconds,
            "is_mains": torch.tensor([True] * len(MAINS_HZ) + [False]),
            "identities": torch.eye(len(FAULTS))[:, None].repeat(1, CANDIDATES, 1),
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    def forward(self, spectra: Spectra, rpm: Tensor, orders: Tensor) -> Candidates:
        given = rpm / 60
        shaft, sureness = self._refine_speed(spectra, given)
        nominal = fault_orders(orders)[..., None]
        rate, band, strength, at_end = self._search(spectra, nominal * given[:, None, None])
        # A race's defect passes the load once a turn of the shaft, a ball's once a turn of the cage.
        passes = functional.pad(orders[:, 3:], (2, 0), value=1.0) * shaft[:, None]
        spacing = passes[..., None].expand_as(rate)
        tone_hz, tone_share = self._strongest_tone(spectra)

        slip = 30 * (rate / (nominal * shaft[:, None, None])).log()
        window = torch.stack([sureness, 3 * tone_share, 4 * spectra.tonality[:, 0] - 1], 1)
        tonality, headroom = (
            values.gather(1, band.flatten(1)).view_as(rate) for values in (spectra.tonality, spectra.headroom)
        )
        tonal = self._tonal(spectra, rate, at_end, tonality, tone_hz, tone_share)
        own = [slip, slip.abs(), 4 * tonality - 1, headroom.clamp(max=3) - 1, 2 * tonal.float()]
        overall = spectra.envelope_levels.mean(1, keepdim=True)
        features = [
            self._line_features(spectra, overall, rate, spacing, band),
            self._locking_features(spectra, overall, rate, shaft[:, None, None].expand_as(rate)),
            window[:, None, None].expand(-1, *rate.shape[1:], -1),
            torch.stack(own, 3),
            self.identities.expand(rate.shape[0], -1, -1, -1),
        ]
        return Candidates(shaft, rate, spacing, band, strength, tonal, torch.cat(features, 3))

    def _refine_speed(self, spectra: Spectra, given: Tensor) -> tuple[Tensor, Tensor]:
        """The speed whose harmonics show best in the spectrum and an envelope, and how well they show."""
        hertz = (given[:, None] * self.speeds)[..., None] * self.numbers
        first = slice(SHAFT_ENVELOPE_HARMONICS)

        def comb(levels: Tensor, numbers: Tensor) -> Tensor:
            return ((levels.clamp(NOISE_LEVEL, SURE_LEVEL) - NOISE_LEVEL) / numbers).sum(3).amax(1)

        direct = comb(read_lines(spectra.levels, hertz, self.bin_hz), self.numbers)
        envelope = read_lines(spectra.envelope_levels, hertz[..., first], self.envelope_bin_hz)
        doubt = 1.5 * ((self.speeds - 1) / SPEED_RANGE).square()  # with no lines, the given speed stands
        best, index = (direct + 1.5 * comb(envelope, self.numbers[first]) - doubt).max(1)
        return given * self.speeds[index], best.clamp(max=15) / 5 - 1

    def _search(self, spectra: Spectra, nominal_hz: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The rates near each fault's nominal one whose harmonics show best.

        With each come its band, its strength, and whether it lies at an end of the range.
        """
        rates = nominal_hz * self.stretches
        hertz = rates[:, :, None] * self.numbers[: len(COMB_WEIGHTS), None]  # a short last axis would be slow
        lines = read_lines(spectra.envelope_levels, hertz, self.envelope_bin_hz)
        combs = (lines * self.comb_weights[:, None]).sum(3)
        best, bands = combs.max(1)
        scores = best + combs.mean(1)
        picks = []
        for _ in range(CANDIDATES):
            picks.append(scores.argmax(2, keepdim=True))
            scores = scores.masked_fill(
                (self.stretches - self.stretches[picks[-1]]).abs() < CANDIDATE_GAP, -1
            )
        index = torch.cat(picks, 2)
        at_end = (index == 0) | (index == len(self.stretches) - 1)
        return rates.gather(2, index), bands.gather(2, index), best.gather(2, index), at_end

    def _line_features(
        self, spectra: Spectra, overall: Tensor, rate: Tensor, spacing: Tensor, band: Tensor
    ) -> Tensor:
        """How clear and how deep a candidate's lines are, in its own band and on average, and its rivals."""
        hertz = rate[..., None] * self.lines[:, 0] + spacing[..., None] * self.lines[:, 1]
        levels = read_lines(spectra.envelope_levels, hertz, self.envelope_bin_hz)
        floors = read_lines(spectra.envelope_floor, hertz[..., :3], self.envelope_bin_hz)
        depths = (levels[..., :3].exp() - 1) * floors
        peaks = functional.max_pool1d(overall, 5, 1, 2)
        rivals = read_lines(peaks, rate[..., None, None] * self.gaps, self.envelope_bin_hz)[:, 0].amax(4)
        features = [
            _in_band(levels, band) / 1.5 - 1,
            levels.mean(1) - 1.2,
            (torch.cat([_in_band(depths, band), depths.mean(1)], 3) + 1e-3).log() / 1.5 + 3,
            (rivals - 2) / 1.5,
        ]
        return torch.cat(features, 3)

    def _locking_features(self, spectra: Spectra, overall: Tensor, rate: Tensor, shaft: Tensor) -> Tensor:
        """Whether a candidate is just a harmonic of the shaft: a bearing's rate slips, and those do not.

        The shaft's harmonics are read at the refined speed, and at the speed that would lock the candidate.
        """
        number = (rate / shaft).round().clamp(min=1)
        cycles_apart = (rate - number * shaft).abs() * self.seconds
        speeds = torch.stack([rate / number, shaft], 3)[..., None]
        combs = [
            read_lines(spectra.levels, speeds * self.numbers, self.bin_hz).clamp(max=SURE_LEVEL) - 0.5,
            read_lines(overall, speeds * self.numbers, self.envelope_bin_hz),
            read_lines(overall, speeds * (self.numbers + SHAFT_HARMONICS), self.envelope_bin_hz),
        ]
        closeness = torch.stack([-cycles_apart / 0.3, -cycles_apart / 1.5], 3).exp()
        # Slip broadens a line or splits it, which raises its shoulders.
        around = (rate[..., None] * self.numbers[:3])[..., None] + self.shoulders_hz
        shoulders = read_lines(overall, around, self.envelope_bin_hz)[:, 0].flatten(3) - 1
        return torch.cat([closeness, *(levels[:, 0].mean(4) - 1 for levels in combs), shoulders], 3)

    def _strongest_tone(self, spectra: Spectra) -> tuple[Tensor, Tensor]:
        """The frequency of the spectrum's highest line, and its share of the power."""
        shares = spectra.shares[:, 0]
        bins = torch.arange(shares.shape[1], device=shares.device)
        line = shares * ((bins - shares.argmax(1, keepdim=True)).abs() <= 3)
        return (line * bins).sum(1) / (line.sum(1) + TINY) * self.bin_hz, line.sum(1)

    def _tonal(
        self,
        spectra: Spectra,
        rate: Tensor,
        at_end: Tensor,
        tonality: Tensor,
        tone_hz: Tensor,
        tone_share: Tensor,
    ) -> Tensor:
        """Hum and a clipped tone repeat as exactly as any fault, so they are told by their rate."""
        dominant = tone_share > DOMINANT_SHARE
        tones = torch.cat([self.mains_hz.expand(rate.shape[0], -1), tone_hz[:, None].clamp(min=1)], 1)
        # Hum shows at twice the mains frequency; without it, only the mains' usual multiples are suspect.
        hum = read_lines(spectra.envelope_levels, 2 * tones[:, :-1], self.envelope_bin_hz).amax(1) > HUM_LEVEL
        heard = torch.cat([hum, dominant[:, None]], 1)[:, None, None]
        number = (rate[..., None] / tones[:, None, None]).round()
        usual = ((number == 1) | (number == 2) | (number == 6)) & self.is_mains
        distance = (rate[..., None] - number * tones[:, None, None] * (heard | usual)).abs().amin(3)
        # At an end of the search, a candidate may be the shoulder of a line outside it.
        cycles = torch.where(at_end, SHOULDER_CYCLES, TONE_TOLERANCE_CYCLES)
        harmonic = distance < TONE_TOLERANCE * rate + cycles / self.seconds
        # A clipped tone's harmonics fold back at half the sample rate, and then beat at any rate.
        tonality = torch.maximum(tonality, spectra.tonality[:, :1, None])
        beats = (tone_share > CLIPPED_SHARE)[:, None, None] & (tonality > CLIPPED_TONALITY)
        return harmonic | harmonic[..., :1] | beats  # weaker candidates may be the flanks of the strongest
