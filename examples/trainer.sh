#!/bin/sh
# A stand-in for a training loop that follows the checkpoint contract, which needs only files and
# variables. Sleeps take the place of the work. trainer.py is the same loop round a real fit.
set -eu

total=${STEPS:-50}
step=0
saved=0

# 1. Carry on from the last committed checkpoint, if there is one.
if [ -n "$GODWIT_RESUME_FROM" ]; then
    read -r step <"$GODWIT_RESUME_FROM/step"
    saved=$step
    echo "resumed after step $step"
fi

# 2. A checkpoint is a new entry in the checkpoint folder. DONE comes last, and says it is whole.
save() {
    [ "$step" -gt "$saved" ] || return 0
    entry=$GODWIT_CHECKPOINT_DIR/step-$step
    mkdir "$entry"
    echo "$step" >"$entry/step"
    sleep "${SAVE_SECONDS:-1}"
    : >"$entry/DONE"
    saved=$step
    echo "saved after step $step"
}

while [ "$step" -lt "$total" ]; do
    # 3. Between steps, look for requests: `stop` is save and exit, `save` is save and carry on.
    if [ -e "$GODWIT_CONTROL_DIR/stop" ]; then
        echo "asked to stop: $(cat "$GODWIT_CONTROL_DIR/stop")"
        save
        exit 0
    fi
    if [ -e "$GODWIT_CONTROL_DIR/save" ]; then
        save
        rm "$GODWIT_CONTROL_DIR/save"
    fi

    sleep "${STEP_SECONDS:-0.2}"
    step=$((step + 1))
    echo "step $step of $total on $GODWIT_NODE"
    echo "{\"step\": $step, \"total\": $total}" >"$GODWIT_CONTROL_DIR/progress"
done

# 4. Say that this exit is the real end, in case a stop was asked for during the last step.
: >"$GODWIT_CONTROL_DIR/finished"
