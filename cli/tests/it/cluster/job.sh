# What the tests' jobs may call. A job and its test meet through files in $SCRATCH.

# Gives up once the test is over, so that no job can be left looping.
await() {
    until [ -e "$1" ]; do
        [ -d "$SCRATCH" ] || exit 99
        sleep 0.05
    done
}

# Waits until the test opens this gate.
gate() { await "$SCRATCH/$1"; }

await_stop() { await "$GODWIT_CONTROL_DIR/stop"; }

# note NAME WORD...: adds a line that the test can wait for.
note() (
    name=$1
    shift
    echo "$*" >>"$SCRATCH/$name"
)

# save STEP: writes a whole checkpoint.
save() (
    entry=$GODWIT_CHECKPOINT_DIR/step-$1
    mkdir -p "$entry"
    echo "weights of step $1" >"$entry/weights"
    : >"$entry/DONE"
)

# Prints the step that this attempt resumes from.
resumed() {
    if [ -n "$GODWIT_RESUME_FROM" ]; then cut -d ' ' -f 4 "$GODWIT_RESUME_FROM/weights"; else echo 0; fi
}
