#!/usr/bin/env bash
# Usage: make.sh GODWIT
# Writes VERSION.tar.gz beside this script: a cluster's folder as that binary left it, and what the
# binary said about it. releases.rs opens every one. nats-server must be on PATH.
set -euo pipefail

binary=$(realpath "$1")
archive=$(dirname "$(realpath "$0")")/$("$binary" --version | cut -d ' ' -f 2).tar.gz
[[ ! -e $archive ]] || { echo "$archive exists, and a released one never changes" >&2; exit 1; }
root=$(mktemp -d)
trap 'stop; rm -rf "$root"' EXIT
cd "$root"
mkdir answers work
export GODWIT_CONFIG=$root/dev/client.toml GODWIT_CONTAINER_ENGINE=none

godwit() { "$binary" "$@"; }
await() {
    for _ in {1..600}; do "$@" && return || sleep 0.1; done
    echo "gave up on: $*" >&2
    exit 1
}
start() {
    "$binary" dev --dir dev --nodes 1 --gpus 4 "$@" >/dev/null &
    await test -e "$GODWIT_CONFIG"
}
stop() { kill $(jobs -p) 2>/dev/null || true; wait; }
says() { [[ $(godwit "${@:2}") == *"$1"* ]]; }
none_listed() { [[ $(godwit ls --all --json) == '[]' ]]; }
has_snapshots() { [[ $(find dev/coordinators -name snapshot | cut -d / -f 3 | sort -u | wc -l) == 3 ]]; }
# The first line of an answer is its question.
record() { { echo "$*"; godwit "$@" --json; } >"answers/$(tr ' ' _ <<<"$*")"; }

echo 'from the workdir' >work/shipped
cat >work/saver.sh <<'SH'
cat shipped
if [ -n "$GODWIT_RESUME_FROM" ]; then exec cat "$GODWIT_RESUME_FROM/weights"; fi
echo '{"step": 7, "total": 9}' >"$GODWIT_CONTROL_DIR/progress"
until [ -e "$GODWIT_CONTROL_DIR/stop" ]; do sleep 0.1; done
mkdir "$GODWIT_CHECKPOINT_DIR/step-7"
echo 'weights of step 7' >"$GODWIT_CHECKPOINT_DIR/step-7/weights"
: >"$GODWIT_CHECKPOINT_DIR/step-7/DONE"
SH
echo '{name: saver, run: sh saver.sh, workdir: work, gpus: 2, checkpoint: {}, labels: {a: b}}' >saver.yaml
echo '{name: keyed, run: echo keyed, gpus: 0.5, env: {A: "é"}, retries: 0}' >keyed.yaml
echo '{tenants: {default: {share_gpus: true}, vision: {guarantee: {h100: 1}, weight: 2}}}' >tenants.yaml

# Jobs 1 to 4 leave live state for the store.
start
godwit tenant apply tenants.yaml
godwit policy set placement=best-fit
godwit submit keyed.yaml --key old
godwit run --no-workdir --array 0-1 -- echo task
kill -KILL $(grep -A1 '"coordinator-' dev/processes.json | sed -n 's/.*"pid": \([0-9]*\).*/\1/p')
for file in dev/coordinator-?.toml; do
    "$binary" coordinator --config "$file" --finished-retention 1s 2>/dev/null &
done
await none_listed

# Jobs 5 to 8 are in the snapshots.
stop
start --snapshot-bytes 4Ki
godwit token add viewer --role observer --lifetime 36500d >/dev/null
godwit submit saver.yaml
await says 'from the workdir' logs 5
godwit suspend 5
await says '"state": "suspended"' status 5 --json
godwit run --detach --no-workdir --after-ok 5 -- echo after
godwit run --no-workdir --retries 0 -- sh -c 'echo broken >&2; exit 3' || true
godwit run --detach --no-workdir --tenant vision --gpus 1 --gpu-model a100 -- true
for weight in {3..40} 2; do sed "s/weight: 2/weight: $weight/" tenants.yaml | godwit tenant apply - >/dev/null; done
await has_snapshots

# The rest is only in the logs that follow them.
stop
start --snapshot-bytes 16Mi
godwit submit keyed.yaml --key new
godwit wait 9
godwit cancel --tenant vision 8
godwit gpu quarantine node-1 3 --reason 'kept for the test'
godwit cluster backup backup

for job in 1 2 4 5 6 7 9; do record status $job; done
for job in 1 3 5 7 9; do record logs $job; done
record status 8 --tenant vision
record checkpoints 5
record events
record policy show
record gpu ls
record replay --at 12
stop

# Anyone can read these, so they are made to look it.
sed -Ei 's/"[0-9a-f]{32}"/"notasecret"/' dev/access.toml
tar -czf "$archive" --sparse --owner 0 --group 0 --numeric-owner answers backup keyed.yaml \
    dev/{access.toml,dev.toml,coordinators,nodes,store}
