#!/usr/bin/env bash
# The commands behind the published records, and those still to be run:
# results/run.sh SCRATCH_FOLDER [STEP...]
# They train what is not published yet, and each one's records are copied here as it ends or is stopped.
# Then run `make results`. See README.md for what a CPU without bfloat16 changes.
set -euo pipefail
here=$(dirname "$0")
scratch=${1:?name a scratch folder, which also gets the weights}
shift

papers=mom-masa-lstm,mdw-mamba
baselines=pffnet,dpmarn,cnn-lstm,qcnn,wdcnn
eight=$papers,specnet,$baselines

step_zoo() {
    bench run cwru-time hitsm-time
    bench run cwru-time --models $eight,lite --seeds 5
}
step_machines() {
    bench run machines --models ordernet,order-rule,$eight --seeds 1
    bench run machines --models ordernet --seeds 3
    bench run machines-ball --models ordernet,order-rule --seeds 1
    bench run cwru-condition --models $eight --seeds 1
}
step_components() { # the datasets of Cui et al. are not at hand
    bench ablate cui2026-components --protocol hitsm-time --seeds 5
    for study in mom-conv masa-lstm; do bench ablate lai2025-$study --protocol cwru-time --seeds 5; done
}
step_ablations() {
    for study in combined depth wavelet; do bench ablate cui2026-$study --protocol hitsm-time; done
    for study in masa-parts channels; do bench ablate lai2025-$study --protocol cwru-time; done
}
step_sweeps() { bench sensitivity lai2025-sensitivity --protocol cwru-time; }
step_standard() { bench run cwru-time --budget standard --models $eight,lite,drsn,resnet18,fft-linear; }
step_claims() {
    bench run lai2025-cwru --allow-partial --seeds 1 --snr -6
    bench run lai2025-cwru --allow-partial --seeds 1 --models mom-masa-lstm
}
step_conditions() {
    local runs=(run {cwru,hitsm,uestc}-condition --models specnet,pffnet,cnn-lstm,wdcnn --seeds 1)
    bench "${runs[@]}" --method plain,augment,mixup,coral,dann
    for window in 2048 4096; do bench "${runs[@]}" --window $window; done
}
step_noises() {
    for kind in pink impulsive laplace; do bench run cwru-time --models $eight --noise $kind; done
}
step_costs() { bearingbench profile --runs "$scratch" --device cpu --no-onnx; } # on an idle machine

exchange() { python "$here/exchange.py" "$scratch"; }
bench() {
    bearingbench "$@" --device cpu --threads 1 --no-track --runs "$scratch"
    exchange
}

steps=${*:-zoo machines components ablations sweeps standard claims conditions noises costs}
for step in $steps; do
    declare -F "step_$step" >/dev/null || { echo "No step $step in $0." >&2; exit 2; }
done
exchange
trap exchange EXIT
for step in $steps; do "step_$step"; done
