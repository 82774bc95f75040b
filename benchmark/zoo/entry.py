"""What the harness knows about a model without importing it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Fidelity = Literal[
    "library", "authors' code", "paper", "third-party", "reconstruction", "original", "plug-in"
]

# A list gives an option's choices, a (low, high) pair its range, and (low, high, "log") a log range.
SearchSpace = Mapping[str, list[Any] | tuple[Any, ...]]

FACTS = ("rpm", "orders")  # the operating facts that a network may ask for
USUAL_WINDOW = 1024  # every built-in model takes it


class InputSpec(NamedTuple):
    """What the data decides about a model. A builder gets those of these keywords that it names."""

    num_classes: int
    window: int
    sample_rate: float
    in_channels: int
    class_names: tuple[str, ...] = ()  # in the order of the logits


@dataclass(frozen=True)
class ModelEntry:
    name: str
    builder: str | Callable[..., Any]  # "module:function", imported when first needed, or the function
    fidelity: Fidelity
    citation: str = ""
    bib_key: str = ""  # in reports/formats/references.bib
    version: str = "1"  # raise it when the mathematics changes
    # The options that build each earlier version, so that its weights restore.
    earlier_versions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    learning_rate: float = 2e-3
    bf16: bool = False  # it trains faster in bfloat16 on a CPU that has it
    windows_per_s: float = 1000  # rough training rate on one core: orders the queue and estimates time
    search_space: SearchSpace = field(default_factory=dict)
    developed_on: tuple[str, ...] = ()  # datasets that its design has seen
    needs: tuple[str, ...] = ()  # the FACTS that a built-in model asks for; building a plug-in tells its own
    longest_window: int | None = None  # in samples, where a longer one would take too much memory
    title: str = ""  # its name in a paper, such as "MDW-Mamba"
    bibtex: str = ""  # a plug-in's entry, under `bib_key`
