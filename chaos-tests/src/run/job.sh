# The workload's job. It sleeps in place of work, follows the checkpoint contract, and keeps its own
# record of where and when it ran and what it resumed from. It starts few processes, to stay cheap.
key=$1 total=$2 status=$3 share=$4 records=$5
attempt=$GODWIT_ATTEMPT rank=$GODWIT_NODE_RANK nodes=$GODWIT_NUM_NODES control=$GODWIT_CONTROL_DIR
step=0 saved=0

exec 3<> <(:)
nap() { read -r -t "$1" -u 3; }

[ -z "$records" ] || exec 4>>"$records/$GODWIT_JOB_ID.$attempt.$rank.$$"
note() {
    local line="${EPOCHREALTIME//[!0-9]/} $*"
    [ -z "$records" ] || echo "$line" >&4
    echo "$line"
}

writer=0 writers=1 verdict=nothing
if [ -n "$GODWIT_RESUME_FROM" ]; then
    verdict=whole
    read -r writer step writers <"$GODWIT_RESUME_FROM/0.head" || verdict=partial
    for ((other = 0; other < writers; other++)); do
        for half in head tail; do
            read -r found <"$GODWIT_RESUME_FROM/$other.$half" || found=
            [ "$found" = "$writer $step $writers" ] || verdict=partial
        done
    done
    saved=$step
fi
note start "$key" "$GODWIT_JOB_ID" "$attempt" "$rank" "$GODWIT_NODE" "$CUDA_VISIBLE_DEVICES," \
    "$share" "$verdict,${writer:-0},${GODWIT_RESUME_FROM##*/}" $$ "$control"

# The pause leaves each entry half written for a while, so that faults find some that way.
save() {
    [ "$step" -gt "$saved" ] || return 0
    local entry=$GODWIT_CHECKPOINT_DIR/step-$step
    mkdir "$entry" && echo "$attempt $step $nodes" >"$entry/$rank.head" || return
    nap 0.2
    echo "$attempt $step $nodes" >"$entry/$rank.tail" || return
    note saved "step-$step"
    : >"$entry/DONE"
    saved=$step
}

while [ "$step" -lt "$total" ]; do
    nap 0.25
    step=$((step + 1))
    note step
    # The ranks of a gang never talk, so they save only at the steps that all of them know.
    if [ $((step % 8)) = 0 ] || [[ $nodes = 1 && -e $control/stop ]]; then
        echo "{\"step\": $step, \"total\": $total}" >"$control/progress"
        save
        [ ! -e "$control/stop" ] || exit 0
    fi
done

[ "$status" = 0 ] || exit "$status"
note finished
# One member's word ends the whole job, and a rank of a gang cannot know that the others are done.
[ "$nodes" != 1 ] || : >"$control/finished"
