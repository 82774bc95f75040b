"""SpecNet: three views of a window, matched against learned templates. docs/specnet.md says why."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from bearingbench.nn import fusion
from bearingbench.nn.checks import require_window
from bearingbench.proposed.layers.spectral import (
    BANDS,
    HOP,
    BandDropout,
    BandLevels,
    RandomStretch,
    fine_spectrum,
    frequencies,
    modulation_spectrum,
)

MIN_WINDOW = 128
WIDTH, KERNEL, STRIDES = 64, 5, (1, 2, 2, 2)  # of the network that reads bursts
TEMPLATES, MIN_TEMPLATES_PER_CLASS = 80, 4  # the classes share the first number equally
LOGIT_SCALE = 30.0  # the logit of a perfect match
SHARPNESS = 20.0  # how far a class's best template outweighs its others

# Regularisation, in training only. Each acts on a share of the windows, so that the rest teach the detail.
LINE_JITTER, LINE_JITTER_SHARE = 0.03, 0.15
TIME_JITTER, TIME_JITTER_SHARE = 0.35, 0.5
BAND_DROPOUT, BAND_DROPOUT_SHARE = 0.35, 0.4
VIEW_DROPOUT = 0.25


def _unit_length(features: Tensor) -> Tensor:
    """The constant keeps a featureless window near zero, where rounding would pick its direction."""
    return features * (features.square().sum(1, keepdim=True) + 0.01).rsqrt()


class _BatchNorm(nn.BatchNorm1d):
    relu = True  # tells the fused kernel that one follows


class Bursts(nn.Module):
    """What the impacts look like, wherever in the window they fall."""

    def __init__(self, bands: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for index, stride in enumerate(STRIDES):
            conv = nn.Conv1d(WIDTH if index else bands, WIDTH, KERNEL, stride, KERNEL // 2, bias=False)
            self.layers.extend([conv, _BatchNorm(WIDTH), nn.ReLU(inplace=True)])

    def forward(self, levels: Tensor) -> Tensor:
        dtype = fusion.product_dtype(levels, next(self.parameters()))
        if dtype and fusion.may_skip(self.layers.modules()):
            steps = self._by_kernels(levels.to(dtype))
        else:
            steps = self.layers(levels).mT
        return torch.cat([steps.mean(1), steps.amax(1)], 1)

    def _by_kernels(self, levels: Tensor) -> Tensor:
        """The layers' output as (batch, steps, channels). To the kernels, a signal is one row of an image."""
        from bearingbench.nn.convolution import convolve
        from bearingbench.nn.norm_relu import norm_relu
        from bearingbench.nn.terms import terms_of

        rows, layers = levels.unsqueeze(2), list[Any](self.layers)
        for conv, norm in zip(layers[::3], layers[1::3], strict=True):
            stride, padding = (1, *conv.stride), (0, *conv.padding)
            terms = terms_of(rows.shape[2:], (1, KERNEL), stride, padding, (1, 1))
            plain = partial(torch.conv2d, stride=stride, padding=padding)
            rows = norm_relu(norm, convolve(rows, conv.weight.unsqueeze(2), None, terms, plain), None)
        return rows.permute(0, 2, 3, 1).squeeze(1)


class TemplateMatch(nn.Module):
    """A class scores a soft maximum of the cosines between the features and its templates."""

    def __init__(self, features: int, num_classes: int, per_class: int) -> None:
        super().__init__()
        self.per_class = per_class
        self.templates = nn.Linear(features, num_classes * per_class, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        lengths = self.templates.weight.square().sum(1).sqrt()  # `norm` takes many times as long
        cosines = self.templates(_unit_length(features)).float() / lengths
        return (SHARPNESS * cosines).unflatten(1, (-1, self.per_class)).logsumexp(2) * (
            LOGIT_SCALE / SHARPNESS
        )


class SpecNet(nn.Module):
    """Each boolean option turns one part off, for the ablation study."""

    def __init__(
        self,
        num_classes: int,
        window: int = 1024,
        in_channels: int = 1,
        spectrum: bool = True,
        modulation: bool = True,
        bursts: bool = True,
        templates: bool = True,
        speed_jitter: bool = True,
        band_dropout: bool = True,
        view_dropout: bool = True,
    ) -> None:
        super().__init__()
        require_window(window, MIN_WINDOW)
        if not (spectrum or modulation or bursts):
            raise ValueError("specnet needs at least one view: turn on spectrum, modulation or bursts.")
        self.spectrum, self.modulation = spectrum, modulation
        self.band_levels = BandLevels()
        self.bursts = Bursts(in_channels * BANDS) if bursts else None

        self.line_jitter = RandomStretch(LINE_JITTER, LINE_JITTER_SHARE * speed_jitter)
        self.time_jitter = RandomStretch(TIME_JITTER, TIME_JITTER_SHARE * speed_jitter)
        self.band_dropout = BandDropout(BAND_DROPOUT, BAND_DROPOUT_SHARE * band_dropout)
        self.view_dropout = VIEW_DROPOUT * view_dropout
        self.own_augmentation = speed_jitter or band_dropout  # tables mark it

        features = (
            spectrum * in_channels * 2 * frequencies(window)
            + modulation * in_channels * BANDS * frequencies(window // HOP)
            + bursts * 2 * WIDTH
        )
        per_class = max(TEMPLATES // num_classes, MIN_TEMPLATES_PER_CLASS)
        self.head: nn.Module
        if templates:
            self.head = TemplateMatch(features, num_classes, per_class)
        else:  # a perceptron of the same size
            hidden = num_classes * per_class
            self.head = nn.Sequential(
                nn.Linear(features, hidden, bias=False),
                nn.BatchNorm1d(hidden),
                nn.ReLU(),
                nn.Linear(hidden, num_classes),
            )

    def views(self, windows: Tensor) -> list[Tensor]:
        """Vectors of unit length, from the view that depends most on speed to the one that depends least."""
        views = []
        if self.spectrum:
            lines = self.line_jitter(fine_spectrum(windows))
            views.append(self.band_dropout(lines.unflatten(2, (BANDS, -1)).flatten(1, 2)))
        if self.modulation or self.bursts is not None:
            levels = self.band_levels(windows)
        if self.modulation:
            views.append(self.band_dropout(modulation_spectrum(levels)))
        if self.bursts is not None:
            views.append(self.bursts(self.band_dropout(self.time_jitter(levels))))
        return [_unit_length(view.flatten(1)) for view in views]

    def forward(self, windows: Tensor) -> Tensor:
        *fragile, sturdy = self.views(windows)
        if self.training:  # the last view always stays, and so must learn to decide alone
            fragile = [view * (torch.rand_like(view[:, :1]) >= self.view_dropout) for view in fragile]
        return self.head(torch.cat([*fragile, sturdy], 1))
