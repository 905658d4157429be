#!/usr/bin/env bash
# Usage: fuzz.sh [SECONDS [TARGET...]]
#
# Runs libFuzzer on each target for that long, 30 s by default. It needs a C++ compiler, and works
# on stable Rust. The corpora grow from run to run, in the target folder.
set -euo pipefail

# cargo calls this as its wrapper for the workspace's own crates, so only those report coverage.
if [[ ${1:-} == *rustc ]]; then
    exec "$@" -Copt-level=1 -Cdebug-assertions=on -Cpasses=sancov-module \
        -Cllvm-args=-sanitizer-coverage-level=3 \
        -Cllvm-args=-sanitizer-coverage-{inline-8bit-counters,pc-table,trace-compares}
fi

cd "$(dirname "$0")/.."
seconds=${1:-30}
[[ $seconds =~ ^[1-9][0-9]*$ ]] || { echo "usage: ./x fuzz [SECONDS [TARGET...]]" >&2 && exit 2; }
RUSTC_WORKSPACE_WRAPPER=$PWD/scripts/fuzz.sh cargo build --locked --package godwit-fuzz \
    --features libfuzzer,libfuzzer-sys/link_libfuzzer
built=$(scripts/target-dir.sh)
fuzzer=$built/debug/godwit-fuzz

targets=("${@:2}")
((${#targets[@]})) || mapfile -t targets < <("$fuzzer")
failed=0
for target in "${targets[@]}"; do
    corpus=$built/fuzz/$target found=chaos-tests/fuzz/found/$target log=$built/fuzz/$target.log
    mkdir -p "$corpus" "$found"
    if GODWIT_FUZZ_TARGET=$target "$fuzzer" -max_total_time="$seconds" -timeout=60 -max_len=8192 \
        -artifact_prefix="$found/" "$corpus" >"$log" 2>&1; then
        echo "$target: $(tail -n 1 "$log")"
    else
        failed=1
        echo "$target: FAILED; see $log"
        grep -A 3 -E 'panicked at|Test unit written' "$log" | cut -c 1-300 || true
    fi
    rmdir --ignore-fail-on-non-empty "$found"
done
exit "$failed"
