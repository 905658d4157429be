#!/usr/bin/env bash
# Prints cargo's target folder, wherever CARGO_TARGET_DIR or cargo's configuration has put it.
set -euo pipefail

cargo metadata --format-version 1 --no-deps | sed -E 's/.*"target_directory":"([^"]*)".*/\1/'
