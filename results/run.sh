#!/usr/bin/env bash
# The commands behind the published records of the default recipe: results/run.sh SCRATCH_FOLDER
# It trains whatever is not published yet and copies the new records here; then run `make results`.
# The records of the earlier recipe came from this script as it was at commit 3887c1c.
# It needs a CPU with bfloat16, in which most networks here trained: precision is part of a run's id.
set -euo pipefail
here=$(dirname "$0")
scratch=${1:?name a scratch folder, which also gets the weights}

copy_records() {
    for kind in records costs studies; do
        mkdir -p "$2/$kind"
        find "$1/$kind" -name '*.json' -exec cp {} "$2/$kind" \;
    done
}
bench() { bearingbench "$@" --device cpu --threads 1 --no-track --runs "$scratch"; }

copy_records "$here" "$scratch"
bench run cwru-time hitsm-time --seeds 1
copy_records "$scratch" "$here"
