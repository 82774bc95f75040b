"""Run the command line as a user would."""

import subprocess
import sys

COMMAND = [sys.executable, "-m", "bearingbench"]


def bearingbench(*arguments, status=0, **options):
    """Run a command, check its exit status, and return the finished process."""
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert status != 2 or "Traceback" not in done.stderr
    return done
