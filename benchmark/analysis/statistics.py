"""Means, intervals and paired tests over repeats. See docs/tables.md."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

ALPHA = 0.05
MIN_REPEATS_TO_TEST = 5
DIGITS = 12  # scores that agree so far differ only by rounding
NO_SPREAD = 1e-9  # of values that are equal but for rounding; one window in a million is far more

Sample = Mapping[int, float]  # a score for each unit: a seed, or a fold with its seeds averaged


@dataclass(frozen=True)
class Summary:
    n: int
    mean: float
    sd: float | None = None  # none from one value
    margin: float | None = None  # half the width of the mean's 95% interval; none if no value varies
    limits: tuple[float, float] = (-math.inf, math.inf)  # at which the interval is cut

    def fields(self) -> dict[str, float | None]:
        low = max(self.mean - self.margin, self.limits[0]) if self.margin else None
        high = min(self.mean + self.margin, self.limits[1]) if self.margin else None
        return {"mean": self.mean, "sd": self.sd, "ci95_low": low, "ci95_high": high, "n": self.n}


def mean(values: Collection[float]) -> float:
    return math.fsum(values) / len(values)


def summarise(values: Collection[float]) -> Summary:
    """The mean, the sample standard deviation and Student's 95% interval."""
    n, centre = len(values), mean(values)
    if n == 1:
        return Summary(n, centre)
    if max(values) - min(values) < NO_SPREAD:
        return Summary(n, centre, 0.0)
    from scipy.special import stdtrit  # which loads several times as fast as scipy.stats

    sd = math.sqrt(math.fsum((value - centre) ** 2 for value in values) / (n - 1))
    return Summary(n, centre, sd, float(stdtrit(n - 1, 1 - ALPHA / 2)) * sd / math.sqrt(n))


def paired_difference(sample: Sample, reference: Sample) -> Summary:
    return summarise([round(sample[unit] - reference[unit], DIGITS) for unit in reference])


def p_value(difference: Summary) -> float:
    """Of the two-sided t-test that a paired difference is zero; of the exact sign test if it never varies."""
    from scipy.special import stdtr

    if not difference.sd:
        return 1.0 if abs(difference.mean) < NO_SPREAD else 2 / 2**difference.n
    t = abs(difference.mean) / difference.sd * math.sqrt(difference.n)
    return 2 * float(stdtr(difference.n - 1, -t))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction of one set of tests."""
    corrected, highest = [1.0] * len(p_values), 0.0
    for place, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - place) * p_values[index])
        corrected[index] = min(highest, 1.0)
    return corrected


def tests_against(reference: Sample, samples: Mapping[str, Sample]) -> dict[str, float]:
    """The corrected p-value of each sample against the reference; none from too few repeats."""
    if len(reference) < MIN_REPEATS_TO_TEST:
        return {}
    p_values = [p_value(paired_difference(sample, reference)) for sample in samples.values()]
    return dict(zip(samples, holm(p_values), strict=True))


def places(samples: Mapping[str, Sample], higher_is_better: bool = True) -> dict[str, int]:
    """1 for the best mean. Equal means share the better place."""
    means = {label: round(mean(sample.values()), DIGITS) for label, sample in samples.items()}
    first: dict[float, int] = {}
    for place, value in enumerate(sorted(means.values(), reverse=higher_is_better), start=1):
        first.setdefault(value, place)
    return {label: first[value] for label, value in means.items()}
