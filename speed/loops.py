"""The two peers, timed over short stretches. docs/performance.md describes them."""

import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import loky
import numpy as np
import torch
from kernels import mambapy_scan
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, RandomSampler

import bearingbench as bb
from bearingbench.proposed.forms import plain_forms
from bearingbench.protocols.registry import load_protocol
from bearingbench.running.executors.base import WORKER_ENVIRONMENT
from bearingbench.running.prepared import PreparedProtocol
from bearingbench.running.runner import Runner, RunnerOptions
from bearingbench.zoo.build import kind_of
from bearingbench.zoo.catalog import BUILT_IN

FOLDER = Path(__file__).resolve().parents[1] / ".speed"  # figures, and torch.compile's cache
FOLDER.mkdir(exist_ok=True)
PROTOCOL = "demo"
BATCH, SCORED_BATCH = 32, 64
WARM_UP_STEPS = 2
Clock = Callable[[], float]
Batches = Iterator[tuple[Tensor, Tensor]]


class Tuning(NamedTuple):
    """What the tuned loop chooses for each network."""

    bf16: bool = False
    channels_last: bool = False
    channels_first: bool = False  # for the inputs of grouped convolutions
    looped_scan: bool = False  # instead of mambapy's
    compiled: bool = False


class Timing(NamedTuple):
    build_seconds: float
    warm_up_seconds: float  # of the first steps, which compile
    windows_per_s: float  # in training steps, with their batches
    scored_per_s: float


@cache
def prepared() -> PreparedProtocol:
    return Runner(RunnerOptions()).prepare(load_protocol(PROTOCOL))


def networks() -> list[str]:
    """The built-in ones that take the protocol's windows, slowest first."""
    entries = sorted((entry for entry in BUILT_IN if not entry.needs), key=lambda entry: entry.windows_per_s)
    return [entry.name for entry in entries if kind_of(bb.create_model(entry.name)) == "network"]


def tuned_processes(count: int) -> loky.ProcessPoolExecutor:
    """Processes with one thread and the allocator settings of our workers."""
    compiler = {"TORCHINDUCTOR_CACHE_DIR": str(FOLDER / "inductor"), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    return loky.ProcessPoolExecutor(count, env=WORKER_ENVIRONMENT | compiler)


def calls_per_s(call: Callable[[], object], seconds: float, clock: Clock = time.perf_counter) -> float:
    """Over at least `seconds`, and at least three calls."""
    started, calls = clock(), 0
    while calls < 3 or clock() - started < seconds:
        call()
        calls += 1
    return calls / (clock() - started)


def _scan_step(
    state: Tensor, delta: Tensor, u: Tensor, A: Tensor, B: Tensor, C: Tensor
) -> tuple[Tensor, ...]:
    state = torch.exp(delta[..., None] * A) * state + (delta * u)[..., None] * B[:, None]
    return state, (state * C[:, None]).sum(-1)


@torch.compiler.disable(recursive=False)  # torch.compile takes one step, and does not unroll the loop
def looped_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
    """One step's state fits in a CPU's cache, where mambapy's tensors of all the steps do not."""
    state, outputs = A.new_zeros(len(u), *A.shape), []
    for delta_t, u_t, B_t, C_t in zip(*(x.unbind(1) for x in (delta, u, B, C)), strict=True):
        state, output = _scan_step(state, delta_t, u_t, A, B_t, C_t)
        outputs.append(output)
    return torch.stack(outputs, 1) + u * D


class NoisyWindows(Dataset):
    def __init__(self) -> None:
        self.samples, self.windows = np.array(prepared().corpus.samples), prepared().folds[0].train
        self.generator = np.random.default_rng(0)

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        start = self.windows.starts[index]
        window = self.samples[:, start : start + self.windows.length]
        noise = self.generator.standard_normal(window.shape, np.float32)
        window = window + noise * window.std() * 10 ** (-self.generator.uniform(-9, 9) / 20)
        return (window - window.mean()) / window.std(), self.windows.labels[index]


def _loaded_batches(size: int) -> Batches:
    windows = NoisyWindows()
    return iter(DataLoader(windows, size, sampler=RandomSampler(windows, num_samples=10**9)))


def _batches_at_once(size: int) -> Batches:
    windows = prepared().folds[0].train
    every_window = torch.tensor(prepared().corpus.samples).unfold(1, windows.length, 1).transpose(0, 1)
    starts, labels = torch.tensor(windows.starts), torch.tensor(windows.labels)
    while True:
        chosen = torch.randint(len(starts), (size,))
        clean, snrs = every_window.index_select(0, starts[chosen]), torch.empty(size, 1, 1).uniform_(-9, 9)
        noisy = clean + torch.randn_like(clean) * (clean.std(-1, keepdim=True) * 10 ** (-snrs / 20))
        yield nn.functional.layer_norm(noisy, noisy.shape[1:]), labels[chosen]


def grouped_convolutions(model: nn.Module) -> list[nn.Module]:
    return [layer for layer in model.modules() if isinstance(layer, nn.Conv2d) and layer.groups > 1]


def time_loop(
    name: str,
    tuning: Tuning | None,
    seconds: float = 1,
    device: str = "cpu",
    clock: Clock = time.perf_counter,
) -> Timing:
    """The tuned loop, or without a `tuning` the plain one."""
    is_tuned, tuning, shape = tuning is not None, tuning or Tuning(), prepared().shape
    training, scored = map(_batches_at_once if is_tuned else _loaded_batches, (BATCH, SCORED_BATCH))
    torch.set_flush_denormal(is_tuned)
    torch.compiler.reset()
    bb.create_model(name, *shape)  # imports its libraries
    started = clock()
    model = bb.create_model(name, *shape).to(device)
    if tuning.channels_last:
        model.to(memory_format=torch.channels_last)
    for layer in grouped_convolutions(model) if tuning.channels_first else ():
        layer.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    optimizer = torch.optim.AdamW(model.parameters(), fused=is_tuned or None)
    forward = torch.compile(model, dynamic=False) if tuning.compiled else model
    autocast = torch.autocast(device, torch.bfloat16, enabled=tuning.bf16)

    def step() -> float:
        inputs, labels = next(training)
        optimizer.zero_grad()
        with autocast:
            loss = nn.functional.cross_entropy(forward(inputs.to(device)), labels.to(device))
        loss.backward()
        optimizer.step()
        return loss.item()

    def score() -> float:
        inputs, labels = next(scored)
        with torch.inference_mode(), autocast:
            return (model(inputs.to(device)).argmax(1).cpu() == labels).sum().item()

    with plain_forms(looped_scan if tuning.looped_scan else mambapy_scan):
        built = clock()
        for _ in range(WARM_UP_STEPS):
            step()
        warm = clock()
        steps_per_s = calls_per_s(step, seconds, clock)
        model.eval()
        score()
        scored_per_s = SCORED_BATCH * calls_per_s(score, seconds / 5, clock)
    return Timing(built - started, warm - built, BATCH * steps_per_s, scored_per_s)
