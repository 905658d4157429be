#!/usr/bin/env bash
# Gets godwit in each way that a user can, and runs the demo with it away from the checkout. This
# catches a file that the build or the demo needs but that a package leaves out.
set -euo pipefail
cd "$(dirname "$0")/.."

checkout=$PWD
version=$(cargo pkgid --package godwit | sed 's/.*[#@]//')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Usage: run_demo GODWIT EXAMPLES. Besides the two programs, PATH holds only the system's own.
run_demo() {
    local place
    place=$(mktemp -d -p "$work")
    install -D "$1" "$place/bin/godwit"
    install "$(command -v nats-server)" "$place/bin/nats-server"
    cp -R "$2" "$place/examples"
    (cd "$place" && PATH=$place/bin:/usr/bin:/bin examples/demo.sh)
}

# Usage: check_bridge GODWIT_KUBE
check_bridge() { [[ $("$1" --version) == "godwit-kube $version" ]]; }

echo "== From the crates"
# Building the unpacked crates against each other takes the place of cargo's own verification.
cargo package --locked --workspace --allow-dirty --no-verify --target-dir "$work"
patches=()
for crate in "$work"/package/*.crate; do
    tar -xzmf "$crate" -C "$work"
    name=$(basename "$crate" "-$version.crate")
    if [[ $name != godwit && $name != godwit-kube ]]; then
        patches+=(--config "patch.crates-io.$name.path='$work/$name-$version'")
    fi
done
for name in godwit godwit-kube; do
    cargo build "${patches[@]}" --manifest-path "$work/$name-$version/Cargo.toml" \
        --target-dir "$work/crates-target"
done
run_demo "$work/crates-target/debug/godwit" examples
check_bridge "$work/crates-target/debug/godwit-kube"

echo "== From git (the last commit)"
# In the checkout's target folder, cargo would reuse the checkout's build and prove nothing.
cargo install --locked --git "file://$checkout" --rev "$(git rev-parse HEAD)" \
    --root "$work/installed" --target-dir "$work/git-target" godwit godwit-kube
run_demo "$work/installed/bin/godwit" examples
check_bridge "$work/installed/bin/godwit-kube"

echo "== From the release archive"
scripts/dist.sh "$work/dist"
(cd "$work/dist" && sha256sum --check ./*.sha256 && tar -xzf ./*.tar.gz --strip-components=1)
run_demo "$work/dist/godwit" "$work/dist/examples"
check_bridge "$work/dist/godwit-kube"
scripts/install-env.sh kubernetes
helm package --destination "$work" "$work/dist/deploy/helm/godwit"
helm template godwit "$work/godwit-$version.tgz" >"$work/rendered.yaml"
grep -q "image: \"godwit:$version\"" "$work/rendered.yaml"

echo "The demo passed from the crates, from git and from the release archive."
