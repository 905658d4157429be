#!/usr/bin/env bash
# Builds the seeded simulation for speed, and runs it with these arguments. Try --help.
set -euo pipefail
cd "$(dirname "$0")/.."

exec cargo run --locked --config chaos-tests/simulation/optimised.toml \
    --package godwit-chaos-simulation -- "$@"
