"""The options of a run, each declared once: as a keyword of the API, and as an option of the command line.

`--help` reads this file, so it imports nothing slow.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypedDict, TypeVar, get_args

from bearingbench.base.errors import UserError, unknown_name
from bearingbench.base.files import DEFAULT_RUNS

ModelOptions = Mapping[str, Mapping[str, Any]]  # by model, as from --set
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Option:
    metavar: str  # empty for a switch
    help: str  # empty hides it from --help
    parsed_as: Any = str  # by the command line
    default: Any = None
    changes: str = ""  # the key of a protocol file that it replaces
    flag: str = ""  # where it is not the keyword's name
    choices: tuple[str, ...] = ()  # where it takes nothing else


def switch(help: str, default: bool = False) -> Option:
    return Option("", help, bool, default)


def one_of(*choices: str, help: str) -> Option:
    """The first is the default."""
    return Option("|".join(choices), help, default=choices[0], choices=choices)


class FolderOptions(TypedDict, total=False):
    runs: Annotated[str | Path | None, Option("DIR", "The folder of records. Default: runs.", Path)]
    out: Annotated[str | Path | None, Option("DIR", "", Path)]  # another name for `runs`


class DataOptions(TypedDict, total=False):
    """What decides a protocol's windows."""

    data: Annotated[
        str | Path | None,
        Option("DIR", "Holds a folder per dataset. Default: BEARINGBENCH_DATA, then the user's cache.", Path),
    ]
    allow_partial: Annotated[bool, switch("Go on without missing recordings; captions name them.")]
    window: Annotated[int | str | None, Option("N|1s", "A window's samples, or its time.", changes="window")]
    split: Annotated[
        str | None, Option("time|condition|bearing|machine", "What to hold out.", changes="split.kind")
    ]
    train_recordings: Annotated[
        int | None, Option("N", "Train on so many recordings a class.", int, changes="split.train_recordings")
    ]
    train_share: Annotated[
        float | dict[str, float] | None,
        Option(
            "SHARE", "Train on this share of the labels, such as 0.1.", float, changes="split.train_share"
        ),
    ]


class WindowOptions(DataOptions, total=False):
    """What decides the windows and their noise."""

    train_noise: Annotated[
        str | None, Option("clean|matched|mixed", "Noise in training.", changes="train_noise.regime")
    ]
    train_noise_kind: Annotated[
        str | Path | None, Option("KIND|FILE", "Its kind, as for --noise.", changes="train_noise.kind")
    ]
    noise: Annotated[
        str | Path | None,
        Option(
            "KIND|FILE",
            "Test noise: white, pink, impulsive, laplace, yours, or a recording.",
            changes="test_noise.kind",
        ),
    ]
    budget: Annotated[
        str | int | None,
        Option("smoke|quick|standard|full|N", "Training length; N is a number of windows.", changes="budget"),
    ]


class RunnerOptions(WindowOptions, FolderOptions, total=False):
    """Every option of `run` and the studies."""

    seeds: Annotated[int | None, Option("N", "Repeats. Default: the budget's.", int, changes="seeds")]
    snr: Annotated[
        str | float | Iterable[str | float] | None,
        Option("clean,0,-6", "The test SNRs, in dB.", changes="test_noise.snrs"),
    ]
    method: Annotated[
        str | Iterable[str] | None,
        Option("NAME,...", "How networks are trained; see `list methods`. Default: plain.", list[str]),
    ]
    options: Annotated[
        ModelOptions | None, Option("MODEL.OPTION=VALUE", "Change a model's option.", list[str], flag="--set")
    ]
    plugins: Annotated[
        str | Path | Iterable[str | Path] | None,
        Option(
            "FILE.py", "A file that registers your models, methods or noises.", list[Path], flag="--plugin"
        ),
    ]
    rescore: Annotated[bool, switch("Give older records the scores that they lack, from their weights.")]
    device: Annotated[str, one_of("auto", "cpu", "cuda", help="Where to train.")]
    precision: Annotated[str, one_of("auto", "fp32", "bf16", help="Of training; scoring is in float32.")]
    workers: Annotated[
        int | None, Option("N", "Runs at once; 0 for this process. Default: fits cores and memory.", int)
    ]
    threads: Annotated[
        int | None, Option("N", "Threads a run. Default: 1. More change the numbers a little.", int)
    ]
    cuda_graphs: Annotated[bool, switch("Replay each training step as a CUDA graph. Untested on a GPU.")]
    ray: Annotated[str | None, Option("ADDRESS", "Run on this Ray cluster.")]
    track: Annotated[bool, switch("Copy the records to MLflow.", default=True)]
    quiet: Annotated[bool, switch("Show no progress.")]


OPTIONS: dict[str, Option] = {name: get_args(hint)[1] for name, hint in RunnerOptions.__annotations__.items()}


def with_defaults(settings: Mapping[str, Any], group: type = RunnerOptions) -> Any:
    """Every option of `group`: as given, or else its default."""
    for name in settings.keys() - group.__annotations__:
        raise unknown_name("keyword", name, group.__annotations__)
    return {name: settings.get(name, OPTIONS[name].default) for name in group.__annotations__}


def runs_folder(settings: FolderOptions) -> Path:
    runs, out = settings.get("runs"), settings.get("out")
    if runs is not None and out is not None:
        raise UserError("--runs and --out both name the folder of records here. Give only --runs.")
    return Path(next(folder for folder in (runs, out, DEFAULT_RUNS) if folder is not None))


def spelt_out(
    function: Function, annotate: Callable[[str], Any] = lambda name: inspect.Parameter.empty
) -> Function:
    """Give `function` a signature that names each option of its `**settings: Unpack[Group]`."""
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())
    if (last := parameters[-1]).kind is last.VAR_KEYWORD:
        parameters[-1:] = (
            inspect.Parameter(
                name, last.KEYWORD_ONLY, default=OPTIONS[name].default, annotation=annotate(name)
            )
            for name in get_args(last.annotation)[0].__annotations__
        )
    vars(function)["__signature__"] = signature.replace(parameters=parameters)
    return function
