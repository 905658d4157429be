#!/usr/bin/env bash
# Builds the seeded simulation for speed, and runs it with these arguments. Try --help.
set -euo pipefail
cd "$(dirname "$0")/.."

# Naming godwit too gives the libraries the features of a release build, so the two share them.
cargo build --locked --release --config chaos-tests/simulation/optimised.toml \
    --package godwit --package godwit-chaos-simulation --bin simulate
exec "$(scripts/target-dir.sh)/release/simulate" "$@"
