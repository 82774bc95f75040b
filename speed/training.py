"""Measure the parts of the benchmark, and print its tables. docs/performance.md has the method.

python speed/training.py [PART...]      # by default all; `tables` measures nothing
python speed/training.py --resume       # only the parts that have no stored figures
python speed/training.py seeds --device cuda
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from commands import IMPORT_TORCH, earlier_tree, seconds_of, training_rate
from kernels import mambapy_scan
from loops import FOLDER, PROTOCOL, Tuning, calls_per_s, networks, prepared, time_loop, tuned_processes
from survey import surveyed
from tables import run_seconds, tables

import bearingbench as bb
from bearingbench.base.hardware import cpu_has_bf16, hardware_name
from bearingbench.cost.latency import latencies
from bearingbench.cost.profile import profile_together, subject_of
from bearingbench.proposed.forms import plain_forms
from bearingbench.protocols.schema import BUDGETS
from bearingbench.records.store import read_results
from bearingbench.running.executors.local import usable_cores
from bearingbench.training.batches import CHECKS
from bearingbench.zoo.registry import model_entry

CORES = usable_cores()
RUN = "-m", "bearingbench", "run", PROTOCOL
SMOKE = *RUN, "--models", "wdcnn", "--budget", "smoke", "--device", "cpu"
STUDY = (
    "-m",
    "bearingbench",
    "sensitivity",
    Path(__file__).resolve().with_name("study.toml"),
    "--device",
    "cpu",
)
AGAINST_EARLIER = {"mom-masa-lstm": 2400, "specnet": 16_000, "dca-bigru": 2400, "wdcnn": 32_000}  # windows
Figures = dict[str, Any]


def scored_windows() -> int:
    """In one run's validations and test."""
    fold = prepared().folds[0]
    return CHECKS * len(fold.validation) + len(prepared().protocol.test_noise.snrs) * len(fold.test)


def ours() -> Figures:
    """`run` on every network, with no kernel compiled yet, at a short budget that validates in full."""
    windows, figures = max(3200, CHECKS * len(prepared().folds[0].validation)), {}
    with TemporaryDirectory() as folder:
        settings = "--models", ",".join(networks()), "--budget", windows, "--seeds", 1, "--device", "cpu"
        seconds = seconds_of(*RUN, *settings, "--runs", folder, NUMBA_CACHE_DIR=f"{folder}/numba")
        results = read_results([folder])
    flops = {cost.model: cost.flops for cost in results.costs}
    for run in results.runs:
        length = (datetime.fromisoformat(run.ended) - datetime.fromisoformat(run.started)).total_seconds()
        seconds -= length / CORES
        figures[run.spec.model] = {
            "windows_per_s": run.training.windows_per_s,
            "other_seconds": length - run.training.seconds,
            "precision": run.spec.precision,
            "flops": flops[run.spec.model],
        }
    return {"networks": figures, "once_seconds": seconds}


def _peer(name: str, tuning: Tuning | None, device: str = "cpu") -> Figures:
    timing = time_loop(name, tuning, device=device)
    other_seconds = timing.build_seconds + scored_windows() / timing.scored_per_s
    return {"windows_per_s": timing.windows_per_s, "other_seconds": other_seconds}


def plain() -> Figures:
    """In this process, which has all cores and the usual allocator."""
    figures = {name: _peer(name, None) for name in networks()}
    return {"networks": figures, "once_seconds": seconds_of(*IMPORT_TORCH)}


def _tuned_choices(name: str) -> list[Figures]:
    """Eager; and compiled too, unless the survey found that clearly slower."""
    if not (found := surveyed(name)):
        raise SystemExit(f"{name} has not been surveyed. Run speed/survey.py first.")
    tunings = {Tuning(**found["tuning"]): 0.0}
    if found.get("compiled_per_s", 0) > 0.85 * found["eager_per_s"]:
        tunings[Tuning(**found["tuning"] | {"compiled": True})] = found["compile_seconds"]
    return [
        _peer(name, tuning) | {"tuning": tuning._asdict(), "compile_seconds": seconds}
        for tuning, seconds in tunings.items()
    ]


def tuned() -> Figures:
    names = networks()
    with tuned_processes(CORES) as processes:
        choices = dict(zip(names, processes.map(_tuned_choices, names), strict=True))
    return {"choices": choices, "once_seconds": seconds_of(*IMPORT_TORCH)}


def _peak(dtype: torch.dtype, size: int = 1024) -> float:
    """FLOP/s of one product, by the faster library: a convolution goes to oneDNN, and `mm` may not."""
    matrix = torch.randn(size, size, dtype=dtype)
    pixels, kernel = matrix.view(1, size, 1, size).permute(0, 3, 1, 2), matrix.view(size, size, 1, 1)
    products = partial(torch.mm, matrix, matrix), partial(torch.conv2d, pixels, kernel)
    return 2 * size**3 * max(calls_per_s(product, 0.25) for product in products * 2)


def peak() -> Figures:
    """On all cores at once."""
    dtypes = {"fp32": torch.float32} | ({"bf16": torch.bfloat16} if cpu_has_bf16() else {})
    with tuned_processes(CORES) as processes:
        return {name: sum(processes.map(_peak, [dtype] * CORES)) for name, dtype in dtypes.items()}


def _one_window() -> list[float]:
    model, window = bb.create_model("mdw-mamba").eval(), torch.randn(1, 1, 1024)

    def plain_form() -> None:
        with plain_forms(mambapy_scan):
            model(window)

    with torch.inference_mode():
        return [latency.median_ms for latency in latencies([plain_form, partial(model, window)])]


def mamba() -> Figures:
    """MDW-Mamba's plain form and ours, each with one thread and our allocator settings."""
    with tuned_processes(1) as process:
        theirs = process.submit(time_loop, "mdw-mamba", Tuning(), seconds=6)
        our_rate = training_rate("mdw-mamba", 3200, precision="fp32")
        rates = [theirs.result().windows_per_s, our_rate]
        return {"windows_per_s": rates, "latency_ms": process.submit(_one_window).result()}


def _zoo_latencies() -> dict[str, float]:
    costs = profile_together((name, subject_of(bb.create_model(name))) for name in networks())
    return {name: cost.latency_ms for name, cost in costs.items()}


def passes() -> Figures:
    """Each network's latency in one timing pass, over that in another process's."""
    found = []
    for _ in range(2):
        with tuned_processes(1) as process:
            found.append(process.submit(_zoo_latencies).result())
    return {name: found[0][name] / found[1][name] for name in found[0]}


def earlier() -> Figures:
    """The earlier commit's rate, then ours in that commit's form and in today's default if it is another."""
    if not (tree := earlier_tree()):
        return {}
    rates = {}
    with ThreadPoolExecutor(min(2, CORES)) as threads:
        for name, windows in AGAINST_EARLIER.items():
            rate = partial(threads.submit, training_rate, name, windows)
            then = model_entry(name).earlier_versions.get("1")
            rates[name] = [rate(tree), *([rate(options={name: dict(then)})] if then else []), rate()]
    return {name: [rate.result() for rate in futures] for name, futures in rates.items()}


def smoke() -> Figures:
    seconds_of(*SMOKE)  # fills the caches
    rounds = [(seconds_of(*SMOKE), seconds_of(*IMPORT_TORCH)) for _ in range(3)]
    return {"seconds": [statistics.median(times) for times in zip(*rounds, strict=True)]}


def study() -> Figures:
    if not (tree := earlier_tree()):
        return {}
    seconds = []
    for version in ({"PYTHONPATH": str(tree)}, {}):
        seconds_of(*SMOKE, **version)
        seconds.append(seconds_of(*STUDY, **version))
    return {"seconds": seconds}


def seeds(device: str, count: int = 10) -> str:
    """Ten quick runs of MDW-Mamba, for a GPU."""
    theirs = count * run_seconds(_peer("mdw-mamba", None, device), BUDGETS["quick"].windows)
    settings = "--models", "mdw-mamba", "--budget", "quick", "--seeds", count, "--no-track", "--cuda-graphs"
    seconds = seconds_of(*RUN, *settings, "--device", device)
    return f"{count} seeds of mdw-mamba: plain {theirs:.0f} s, ours {seconds:.0f} s, {theirs / seconds:.1f}x."


PARTS: dict[str, Callable[[], Figures]] = {
    part.__name__: part for part in (ours, tuned, plain, peak, mamba, passes, earlier, smoke, study)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"{', '.join(PARTS)}, tables or seeds")
    parser.add_argument("--resume", action="store_true")
    parser.add_argument("--device", default="cpu", help="of `seeds`")
    arguments = parser.parse_args()
    if unknown := {*arguments.parts} - {*PARTS, "tables", "seeds"}:
        parser.error(f"no such part: {', '.join(unknown)}")
    machine = f"{hardware_name(arguments.device)}, {CORES} cores, torch {torch.__version__}"
    if "seeds" in arguments.parts:
        print(machine, seeds(arguments.device), sep="\n")
        return
    paths = {name: FOLDER / f"{name}.json" for name in PARTS}
    for name in arguments.parts or PARTS:
        if name in PARTS and not (arguments.resume and paths[name].exists()):
            started = time.perf_counter()
            measured = {"figures": PARTS[name](), "when": f"{machine}, {date.today()}"}
            paths[name].write_text(json.dumps(measured))
            print(f"Measured `{name}` in {time.perf_counter() - started:.0f} s.", flush=True)
    stored = {name: json.loads(path.read_text()) for name, path in paths.items() if path.exists()}
    print("", *dict.fromkeys(part["when"] for part in stored.values()), "", sep="\n")
    print(*tables({name: part["figures"] for name, part in stored.items()}, CORES), sep="\n")


if __name__ == "__main__":
    main()
