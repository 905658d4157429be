#!/usr/bin/env bash
# Runs a task from the justfile, installing the tools it needs under .tools/ first. No root needed.
# `./x` alone lists the tasks. GODWIT_TOOLS names another folder for the tools.
set -euo pipefail

GODWIT_TOOLS=$(realpath -m "${GODWIT_TOOLS:-$(dirname "$0")/.tools}")
export GODWIT_TOOLS PATH="$GODWIT_TOOLS/bin:$PATH"
if [[ -n ${CARGO_TARGET_DIR:-} ]]; then
    CARGO_TARGET_DIR=$(realpath -m "$CARGO_TARGET_DIR")
fi
cd "$(dirname "$0")"

scripts/install-tool.sh just
exec just "$@"
