# Run these through ./x, which installs just and puts .tools/bin on PATH.

set shell := ["bash", "-euo", "pipefail", "-c"]
set positional-arguments

# Most tests spend their time waiting for other processes, so two run on each core.
export RUST_TEST_THREADS := env("RUST_TEST_THREADS", `echo $((2 * $(nproc)))`)

_list:
    @just --list --unsorted --list-heading $'Usage: ./x TASK\n\n'

# Build the godwit binary in the dev profile
build:
    cargo build --locked --package godwit

# Run every test but the slow ones
test: test-rust (test-kubernetes "-m" "not slow") (test-deploy "-m" "not slow")

# Run the Rust tests, doctests included; arguments go to cargo test
test-rust *args: _nats-server _environments
    cargo test --locked --workspace --no-fail-fast "$@"

# Test godwit-kube and the chart on a real API server; arguments go to pytest
test-kubernetes *args: _nats-server _environments
    cargo build --locked --workspace --bins --examples
    "$GODWIT_TOOLS/envs/kubernetes/bin/python" -Bm pytest integrations/kubernetes/tests "$@"

# Test what deploy/ holds; arguments go to pytest
test-deploy *args: _nats-server _environments
    cargo build --locked --workspace --bins --examples
    "$GODWIT_TOOLS/envs/kubernetes/bin/python" -Bm pytest deploy/tests "$@"

# Test only the crates without I/O, for the inner loop
quick *args:
    cargo test --locked --package godwit-events --package godwit-scheduler "$@"

# Run 10,000 seeded simulations, then 30 minutes of faults on real processes
soak: soak-seeds soak-processes

# The simulations alone
soak-seeds:
    scripts/simulate.sh --seeds 10000

# The real processes alone, with this binary or a release build; flags go to godwit chaos run
soak-processes binary="" *flags: _nats-server
    @[ -n "$1" ] || cargo build --locked --release --package godwit
    "${1:-$(scripts/target-dir.sh)/release/godwit}" chaos run soak "${@:2}"

# Check formatting, lints and types
lint:
    cargo fmt --all --check
    cargo clippy --locked --workspace --all-targets --features godwit-fuzz/libfuzzer -- -D warnings
    scripts/python.sh check
    scripts/install-env.sh biome
    biome check --error-on-warnings

# Format Rust, Python, JavaScript and CSS
fmt:
    cargo fmt --all
    scripts/python.sh format
    scripts/install-env.sh biome
    biome check --write --linter-enabled=false

# Build godwit and run examples/demo.sh
demo: build _nats-server
    @PATH="$(scripts/target-dir.sh)/debug:$PATH" examples/demo.sh

# Measure Godwit beside Slurm and Nomad; use an idle machine, and see --help
bench *args: _nats-server
    @PYTHONPATH=scripts exec python3 -Bm bench "$@"

# Measure the loss of a region, 80 ms from the others; give a binary to skip the release build
region-loss godwit="" runs="5": _nats-server
    [ -n "$1" ] || cargo build --locked --release --package godwit
    python3 -B scripts/region_loss.py "${1:-$(scripts/target-dir.sh)/release/godwit}" "$2"

# Measure how long a cloud's notice takes to reach the ranks; use an idle machine
notice-latency: _nats-server
    cargo build --locked --release --package godwit
    python3 scripts/notice_latency.py "$(scripts/target-dir.sh)/release/godwit"

# Measure a 2 GiB checkpoint to and from a local S3 server against rclone; use an idle machine
store-speed *args: _nats-server
    scripts/install-env.sh s3
    cargo build --locked --release --package godwit
    python3 scripts/store_speed.py "$(scripts/target-dir.sh)/release/godwit" "$@"

# Time the dashboard with 1,000 nodes and 100,000 jobs; give a binary to skip the release build
dashboard-speed godwit="": _nats-server _browser
    [ -n "$1" ] || cargo build --locked --release --package godwit
    PYTHONPATH=scripts "$GODWIT_TOOLS/envs/clients/bin/python" -Bm dashboard.speed "${1:-$(scripts/target-dir.sh)/release/godwit}"

# Take docs/dashboard.png from a busy godwit dev
dashboard-picture: build _nats-server _browser
    PYTHONPATH=scripts "$GODWIT_TOOLS/envs/clients/bin/python" -Bm dashboard.picture "$(scripts/target-dir.sh)/debug/godwit" docs/dashboard.png

# Check discovery, sharing and migration on this machine's real GPU; python3 needs PyTorch with CUDA
gpu-check godwit="" *checks: _nats-server
    [ -n "$1" ] || cargo build --locked --release --package godwit
    python3 -B scripts/gpu_check.py "${1:-$(scripts/target-dir.sh)/release/godwit}" "${@:2}"

# Fuzz the decoders and parsers: [SECONDS [TARGET...]], 30 s for each by default
fuzz *args:
    scripts/fuzz.sh "$@"

# Write a release archive and its checksum to dist/
dist:
    scripts/dist.sh dist

# Test with a real kubelet, Compose, systemd, elastic Horovod and Airflow, and from each kind of package
test-slow: (test-kubernetes "-m" "slow") (test-deploy "-m" "slow")
    scripts/real-kubelet.sh
    scripts/install-env.sh horovod
    cargo test --locked --package godwit --test it -- --ignored live::
    scripts/install-env.sh airflow
    cargo test --locked --package godwit --test it -- --ignored http::
    scripts/check-packaging.sh

_nats-server:
    @scripts/install-tool.sh nats-server

_browser:
    @scripts/install-env.sh clients
    @scripts/install-chromium.sh

_environments: _browser
    @scripts/install-tool.sh prometheus
    @scripts/install-tool.sh promtool
    @scripts/install-env.sh s3
    @scripts/install-env.sh pytorch
    @scripts/install-env.sh kubernetes
    @scripts/install-env.sh clients
