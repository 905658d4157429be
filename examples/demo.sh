#!/usr/bin/env bash
# Runs a trainer, reclaims its node, kills the leader while it saves, and checks that it finishes
# on another node with every step done once. Needs `godwit` on PATH.
set -euo pipefail

examples=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)
dir=$(mktemp -d)
dev='' follower=''

clean_up() {
    trap '' INT TERM
    for pid in $follower $dev; do
        kill "$pid" 2>/dev/null || true
        wait "$pid" 2>/dev/null || true
    done
    rm -rf "$dir"
}
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

say() { printf '\n==> %s\n' "$*"; }

fail() {
    printf 'demo failed: %s\n' "$*" >&2
    tail -n 15 "$dir/dev.log" "$dir"/logs/*.log >&2 2>/dev/null || true
    exit 1
}

# await WHAT COMMAND...: waits up to a minute for the command to succeed.
await() {
    local what=$1 deadline=$((SECONDS + 60))
    shift
    until "$@"; do
        kill -0 "$dev" 2>/dev/null || fail "the cluster stopped before $what"
        ((SECONDS < deadline)) || fail "gave up waiting until $what"
        sleep 0.05
    done
}

leader() { godwit cluster status --json | tr -d ' \n' | sed 's/.*"leader":"\([^"]*\)".*/\1/'; }
pid_of() { tr -d ' \n' <"$dir/processes.json" | sed "s/.*\"$1\",\"pid\":\([0-9]*\).*/\1/"; }
# Prints "STEP TOTAL NODE" for each step in the output so far.
steps() { sed -n 's/.*step \([0-9]*\) of \([0-9]*\) on \(.*\)/\1 \2 \3/p' "$dir/output"; }

command -v godwit >/dev/null || fail "godwit is not on PATH"
# Whatever cluster the shell is set up for, the demo touches only its own.
unset "${!GODWIT_@}"
export GODWIT_CONFIG=$dir/client.toml

say "Starting three coordinators and two spot nodes. The GPUs are simulated; all else is real."
godwit dev --dir "$dir" --coordinators 3 --nodes 2 >"$dir/dev.log" 2>&1 &
dev=$!
await "it was ready" test -e "$GODWIT_CONFIG"
godwit nodes

say "Submitting trainer.yaml, and following its output."
job=$(godwit submit -q "$examples/trainer.yaml")
: >"$dir/output"
godwit logs -f "$job" > >(tee "$dir/output") 2>&1 &
follower=$!
await "the trainer reached step 10" grep -q 'step 10 of' "$dir/output"
read -r _ total first_node < <(steps)
first_leader=$(leader)

say "Reclaiming $first_node with 30 s of notice, then killing the leader, $first_leader."
godwit node preempt "$first_node" --in 30s >/dev/null
kill -KILL "$(pid_of "$first_leader")"

godwit wait "$job" --timeout 60s >/dev/null 2>&1 || fail "the job did not succeed: $(godwit status "$job")"
await "the last step was shown" grep -q "step $total of" "$dir/output"

say "The job's record:"
godwit status "$job"

read -r _ _ last_node < <(steps | tail -n 1)
last_leader=$(leader)
[[ $(steps | cut -d ' ' -f 1) == "$(seq "$total")" ]] || fail "a step was repeated or skipped"
[[ $last_node != "$first_node" ]] || fail "the job never left $first_node"
[[ $last_leader != "$first_leader" ]] || fail "$first_leader still leads"

say "Done. All $total steps ran exactly once, first on $first_node and then on $last_node."
echo "    Meanwhile $last_leader took over from $first_leader."
