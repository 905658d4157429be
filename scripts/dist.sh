#!/usr/bin/env bash
# Usage: dist.sh FOLDER [PROGRAMS]
#
# Writes godwit-VERSION-TARGET.tar.gz and its checksum file to FOLDER. The archive leaves
# nats-server out: the one at hand may be a distribution's build, tied to that system's libraries
# and licence notices. With PROGRAMS, it takes godwit and godwit-kube from that folder, and builds
# nothing.
set -euo pipefail

out=$(realpath -m "${1:?usage: dist.sh FOLDER [PROGRAMS]}")
programs=${2:+$(realpath "$2")}
cd "$(dirname "$0")/.."

if [[ -z $programs ]]; then
    cargo build --locked --release --package godwit --package godwit-kube
    programs=$(scripts/target-dir.sh)/release
fi
version=$(cargo pkgid --package godwit | sed 's/.*[#@]//')
name=godwit-$version-$(rustc --print host-tuple)

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
install -D --target-directory "$stage/$name" "$programs"/{godwit,godwit-kube}
# Only what git tracks, so that no output of a local run is shipped.
git ls-files -z --error-unmatch LICENSE README.md deploy docs examples ':!deploy/tests' |
    xargs -0 cp --parents --target-directory "$stage/$name"

mkdir -p "$out"
tar -czf "$out/$name.tar.gz" --sort=name --owner=0 --group=0 --numeric-owner -C "$stage" "$name"
(cd "$out" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
echo "$out/$name.tar.gz"
