#!/bin/sh
# trainer.sh, at a speed that depends on the GPUs it was given. A resize is a save, a stop and a
# new attempt, so all that an elastic job adds to the checkpoint contract is to read its size.
set -eu

# The GPUs share 2 s of work in each step, and then spend 20 ms on combining their results.
millis=$((2000 / GODWIT_TOTAL_GPUS + 20))
echo "training on $GODWIT_TOTAL_GPUS GPUs, at $millis ms a step"

STEP_SECONDS=$(printf '%d.%03d' $((millis / 1000)) $((millis % 1000))) exec sh trainer.sh
