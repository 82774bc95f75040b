"""What `--help` shows, and the options that commands share."""

import importlib
import inspect
from importlib.metadata import version

import pytest
from small_runs import run_inline
from typer.main import get_command
from typer.testing import CliRunner

import bearingbench as bb
from bearingbench.cli import COMMAND_MODULES
from bearingbench.cli.app import app
from bearingbench.reports import selection
from bearingbench.running.options import OPTIONS

for name in COMMAND_MODULES:
    importlib.import_module(f"bearingbench.cli.{name}")


def output(*arguments):
    return (
        CliRunner().invoke(app, [*map(str, arguments)], env={"COLUMNS": "200"}, catch_exceptions=False).output
    )


@pytest.mark.parametrize("command", ["run", "table", "report", "claims", "profile", "diagnose"])
def test_the_usage_line_marks_a_repeated_argument_once(command):
    assert next(line for line in output(command, "--help").splitlines() if "Usage:" in line).count("...") == 1


@pytest.mark.parametrize("name", ["run", "ablate", "sensitivity", "tune"])
def test_a_command_and_its_function_take_every_run_option(name):
    assert OPTIONS.keys() <= {option.name for option in get_command(app).commands[name].params}
    assert OPTIONS.keys() <= inspect.signature(getattr(bb, name)).parameters.keys()


def test_help_shows_runs_for_the_folder_of_records_and_out_for_what_is_produced():
    shown = {
        name: {
            flag for option in command.params if not getattr(option, "hidden", False) for flag in option.opts
        }
        for name, command in get_command(app).commands.items()
    }
    assert {name for name in shown if "--runs" not in shown[name]} == {"data", "audit"}
    assert {name for name in shown if "--out" in shown[name]} == {
        "table",
        "report",
        "export",
        "bundle",
        "reproduce",
    }


@pytest.mark.parametrize("group", [[], ["data"]])
def test_each_command_has_a_whole_line_in_a_narrow_terminal(group):
    text = CliRunner().invoke(app, [*group, "--help"], terminal_width=78).output
    lines = text.partition("Commands:\n")[2].splitlines()
    assert lines and all(line.endswith(".") and "..." not in line for line in lines)


def test_the_version_is_the_installed_one():
    assert output("--version") == f"bearingbench {version('bearingbench')}\n"


def test_help_names_a_new_choice_by_itself(monkeypatch):
    monkeypatch.setitem(selection.KINDS, "brand-new", None)
    assert all(choice in output("table", "--help") for choice in ("brand-new", "macro_f1", "latex"))


def test_the_folder_of_records_may_be_named_in_each_way(tiny_plugin, manifest, out):
    frame = run_inline(manifest, out, snr=0)
    assert frame.run[0] in output("list", "runs", "--runs", out) == output("list", "runs", "--out", out)
    assert output("table", "--runs", out) == output("table", out) == bb.tables(runs=out)
    assert bb.load_results(runs=out).equals(frame)
    with pytest.raises(bb.UserError, match="Give only --runs"):
        output("list", "runs", "--runs", out, "--out", out)
