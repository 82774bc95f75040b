"""Time the selective scan beside mambapy's, and on a GPU beside mamba-ssm's.

python speed/kernels.py [--device cuda] [--threads N]
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import torch
from mambapy.pscan import pscan
from torch import Tensor

from bearingbench.base.hardware import hardware_name
from bearingbench.cost.latency import latencies
from bearingbench.proposed.scan import last_backend, selective_scan
from bearingbench.proposed.scan.check import random_inputs
from bearingbench.proposed.scan.dispatch import MAMBA_SSM_MAX_STATE, backend

# (batch, length, channels, state): those of the two papers' models, a long one, and then others.
SIZES = [
    (32, 128, 128, 16),
    (16, 5, 512, 128),
    (8, 1024, 128, 16),
    (1, 128, 128, 16),
    (1, 777, 96, 16),
    (3, 250, 200, 24),
    (4, 64, 64, 512),
    (64, 33, 40, 8),
    (2, 2048, 256, 16),
    (1, 16, 32, 8),
]


def mambapy_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
    """The selective scan on mambapy's parallel prefix scan, with as few full-size tensors as it allows."""
    states = pscan((delta[..., None] * A).exp(), (delta * u)[..., None] * B[:, :, None])
    return torch.matmul(states, C[..., None])[..., 0] + u * D


def both_ways(scan: Callable[..., Tensor], inputs: list[Tensor], d_y: Tensor) -> None:
    torch.autograd.grad(scan(*inputs), inputs, d_y)
    if d_y.is_cuda:
        torch.cuda.synchronize()


def scan_table(device: str) -> Iterator[str]:
    scans: dict[str, Callable[..., Tensor]] = {"mambapy": mambapy_scan, "ours": selective_scan}
    if device == "cuda":
        with suppress(ImportError):
            ssm, triton = backend("mamba-ssm"), backend("triton")
            scans |= {"mamba-ssm": lambda *x: ssm(*x, None), "ours": lambda *x: triton(*x, None)}
    peers = [name for name in scans if name != "ours"]
    yield "| Batch, length, channels, state | Back end | Ours, ms |" + "".join(
        f" {p}, ms | Ratio |" for p in peers
    )
    yield "|---|---|--:|" + "--:|--:|" * len(peers)
    for sizes in SIZES:
        inputs = [x.to(device).requires_grad_() for x in random_inputs(*sizes)]
        d_y = torch.randn_like(inputs[0])
        rivals = {name: partial(both_ways, scan, inputs, d_y) for name, scan in scans.items()}
        if sizes[3] > MAMBA_SSM_MAX_STATE:
            rivals.pop("mamba-ssm", None)
        ms = {name: time.median_ms for name, time in zip(rivals, latencies([*rivals.values()]), strict=True)}
        cells = [f"{ms[p]:.3f} | {ms[p] / ms['ours']:.1f}" if p in ms else "n/a | n/a" for p in peers]
        used = "triton" if "mamba-ssm" in scans else last_backend()
        yield f"| {', '.join(map(str, sizes))} | {used} | {ms['ours']:.3f} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    print(f"{hardware_name(arguments.device)}, {arguments.threads} threads, torch {torch.__version__}")
    print("The scan is timed forward plus backward, in float32.\n")
    for line in scan_table(arguments.device):
        print(line, flush=True)


if __name__ == "__main__":
    main()
