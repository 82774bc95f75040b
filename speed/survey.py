"""Find the tuned loop's fastest settings for each network, and what torch.compile costs and gives.

python speed/survey.py [NETWORK...]

It goes by CPU time, so the machine may be busy. Without names it does the networks that it has not done.
"""

import argparse
import json
import os
import threading
import time
from typing import Any

from loops import FOLDER, Tuning, grouped_convolutions, networks, time_loop, tuned_processes
from more_itertools import powerset

import bearingbench as bb
from bearingbench.base.hardware import cpu_has_bf16
from bearingbench.proposed import scan
from bearingbench.zoo.build import example_inputs

SURVEY = FOLDER / "survey"
MOST_COMPILE_SECONDS = 240
TRIAL_SECONDS = 0.4


def cpu_seconds() -> float:
    """With those of the C++ compiler."""
    return time.process_time() + os.times().children_user + os.times().children_system


def best_eager(name: str) -> tuple[Tuning, float]:
    """Of every combination of the settings that apply."""
    model = bb.create_model(name).eval()
    model(example_inputs(model, 1)[0])
    applies = {
        "looped_scan": scan.last_backend() is not None,
        "bf16": cpu_has_bf16(),
        "channels_last": any(weight.dim() == 4 for weight in model.parameters()),
        "channels_first": bool(grouped_convolutions(model)),
    }
    tunings = [Tuning(**dict.fromkeys(chosen, True)) for chosen in powerset(filter(applies.get, applies))]
    rates = {
        tuning: time_loop(name, tuning, TRIAL_SECONDS, clock=cpu_seconds).windows_per_s for tuning in tunings
    }
    return max(rates.items(), key=lambda item: item[1])


def compiled(name: str, tuning: Tuning) -> dict[str, float]:
    def end_if_late() -> None:
        while cpu_seconds() < deadline:
            time.sleep(1)
        os._exit(1)

    deadline = cpu_seconds() + MOST_COMPILE_SECONDS
    threading.Thread(target=end_if_late, daemon=True).start()
    timing = time_loop(name, tuning._replace(compiled=True), TRIAL_SECONDS, clock=cpu_seconds)
    return {"compile_seconds": timing.warm_up_seconds, "compiled_per_s": timing.windows_per_s}


def survey(name: str) -> dict[str, Any]:
    with tuned_processes(1) as process:
        tuning, rate = process.submit(best_eager, name).result()
        found = {"tuning": tuning._asdict(), "eager_per_s": rate}
        try:
            return found | process.submit(compiled, name, tuning).result()
        except Exception as error:  # it then stays eager; a time-out shows as a terminated worker
            return found | {"not_compiled": f"{type(error).__name__}: {str(error)[:200]}"}


def surveyed(name: str) -> dict[str, Any] | None:
    path = SURVEY / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*")
    for name in parser.parse_args().networks or [name for name in networks() if not surveyed(name)]:
        found = json.dumps(survey(name))
        SURVEY.mkdir(exist_ok=True)
        (SURVEY / f"{name}.json").write_text(found)
        print(name, found, flush=True)


if __name__ == "__main__":
    main()
