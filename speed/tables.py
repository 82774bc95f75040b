"""The benchmark's tables, from the figures of its parts."""

from collections.abc import Iterable, Iterator
from typing import Any

from bearingbench.protocols.schema import BUDGETS, Budget

Figures = dict[str, Any]
EARLIER = "7f4f9b2"  # the commit that two rows are measured against
EARLIER_NETWORKS = (
    *("mom-masa-lstm", "mdw-mamba", "specnet", "wdcnn", "resnet18", "resnet18-1d", "tar"),
    *("swin", "resnest", "pffnet", "dpmarn", "dca-bigru", "mscnn", "cnn-lstm"),
)
NO_HISTORY = f"not measured: it needs git's history, with {EARLIER}"


def run_seconds(network: Figures, windows: int) -> float:
    return network["other_seconds"] + windows / network["windows_per_s"]


def _all_seeds(network: Figures, budget: Budget) -> float:
    """One compilation serves every seed."""
    return network.get("compile_seconds", 0) + budget.seeds * run_seconds(network, budget.windows)


def _total(part: Figures, names: Iterable[str], budget: Budget, at_once: int) -> float:
    return part["once_seconds"] + sum(_all_seeds(part["networks"][name], budget) for name in names) / at_once


def _chosen(tuned: Figures, budget: Budget) -> Figures:
    """The tuned loop, compiled where that repays itself within the budget."""
    best = {
        name: min(choices, key=lambda choice: _all_seeds(choice, budget))
        for name, choices in tuned["choices"].items()
    }
    return tuned | {"networks": best}


def _ratio(top: float, bottom: float, unit: str, digits: int = 0) -> str:
    return f"{top / bottom:.1f}x ({top:,.{digits}f} / {bottom:,.{digits}f} {unit})"


def _against_earlier(rates: Figures) -> str:
    return "; ".join(
        f"`{name}` {alike / then:.1f}x"
        + "".join(f" in that form, {rate / then:.1f}x in today's" for rate in new)
        for name, (then, alike, *new) in rates.items()
    )


def _ratios(parts: Figures, cores: int) -> Iterator[str]:
    standard, quick = BUDGETS["standard"], BUDGETS["quick"].model_copy(update={"seeds": 1})

    def zoo(ours: Figures, tuned: Figures) -> str:
        totals = (
            _total(part, ours["networks"], standard, cores) for part in (_chosen(tuned, standard), ours)
        )
        return _ratio(*totals, "s")

    def fourteen(ours: Figures, plain: Figures) -> str:
        totals = (
            _total(part, EARLIER_NETWORKS, quick, at_once) for part, at_once in ((plain, 1), (ours, cores))
        )
        return _ratio(*totals, "s")

    rows = (
        ("Whole zoo at the `standard` budget, against the tuned loop", "2x", ("ours", "tuned"), zoo),
        (
            "The 14 earlier networks at the quick budget, against the plain loop",
            "5x",
            ("ours", "plain"),
            fourteen,
        ),
        (
            "`mdw-mamba` training in float32, against its plain form with the same allocator",
            "5x",
            ("mamba",),
            lambda mamba: _ratio(*reversed(mamba["windows_per_s"]), "windows/s"),
        ),
        (
            f"`mom-masa-lstm`, `specnet`, `dca-bigru` and `wdcnn` training, against {EARLIER}",
            "2x",
            ("earlier",),
            lambda rates: _against_earlier(rates) or NO_HISTORY,
        ),
        (
            "`mdw-mamba`, one window, against its plain form with the same allocator",
            "5x",
            ("mamba",),
            lambda mamba: _ratio(*mamba["latency_ms"], "ms", 2),
        ),
        (
            "A smoke run of `wdcnn` with tracking, over the time of `import torch`",
            "2x or less",
            ("smoke",),
            lambda smoke: _ratio(*smoke["seconds"], "s", 2),
        ),
        (
            f"A 40-trial sensitivity study of `wdcnn`, against {EARLIER}",
            "2x",
            ("study",),
            lambda study: _ratio(*study["seconds"], "s") if study else NO_HISTORY,
        ),
    )
    yield "| Work | Ratio | Target |\n|---|---|--:|"
    for work, target, needed, ratio in rows:
        measured = ratio(*map(parts.get, needed)) if parts.keys() >= {*needed} else "not measured"
        yield f"| {work} | {measured} | {target} |"


def _networks(ours: Figures, tuned: Figures, plain: Figures, peak: Figures, cores: int) -> Iterator[str]:
    yield "| Network | Plain, windows/s | Tuned | Ours | Over tuned | Of the peak | Ours in | Tuned with |"
    yield "|---|--:|--:|--:|--:|--:|---|---|"
    for name, peer in _chosen(tuned, BUDGETS["standard"])["networks"].items():
        own = ours["networks"][name]
        theirs, rate = cores * peer["windows_per_s"], cores * own["windows_per_s"]
        settings = [setting.replace("_", " ") for setting, chosen in peer["tuning"].items() if chosen]
        if peer["tuning"]["compiled"]:
            settings[-1] += f" in {peer['compile_seconds']:.0f} s"
        yield (
            f"| `{name}` | {plain['networks'][name]['windows_per_s']:,.0f} | {theirs:,.0f} | {rate:,.0f} "
            f"| {rate / theirs:.1f} | {3 * own['flops'] * rate / peak[own['precision']]:.0%} "
            f"| {own['precision']} | {', '.join(settings) or '–'} |"
        )
    peaks = (f"{flops / 1e9:,.0f} GFLOP/s in {precision}" for precision, flops in peak.items())
    yield f"\nThe matrix peak is {' and '.join(peaks)}."


def tables(parts: Figures, cores: int) -> Iterator[str]:
    yield from _ratios(parts, cores)
    needed = "ours", "tuned", "plain", "peak"
    if parts.keys() >= {*needed}:
        yield ""
        yield from _networks(*(parts[name] for name in needed), cores)
    if changes := parts.get("passes", {}).values():
        most = max(changes) / min(changes) - 1
        yield f"\nBetween two timing passes, no ratio of two networks' latencies moved by over {most:.0%}."
