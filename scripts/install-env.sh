#!/usr/bin/env bash
# Usage: install-env.sh NAME
#
# Installs the conda-forge environment that scripts/envs/NAME.sh describes in .tools/envs/NAME,
# unless it is there already. A description is a Bash file that sets
#
#   conda=(SPEC...)     pinned packages from conda-forge
#   pip=(SPEC...)       optional: pinned packages for the environment's own pip
#   programs=(NAME...)  optional: programs to link into .tools/bin
#   build() { ...; }    optional: a last step, run with the environment first on PATH
set -euo pipefail

say() { echo "x: $*" >&2; }
fail() { say "$*" && exit 1; }

here=$(dirname "$0")
name=${1:-}
description=$here/envs/$name.sh
[[ -f $description ]] ||
    fail "usage: install-env.sh $(basename -s .sh -a "$here"/envs/*.sh | paste -sd '|')"

conda=() pip=() programs=()
build() { :; }
# shellcheck source=/dev/null
source "$description"

tools=$(realpath -m "${GODWIT_TOOLS:-$here/../.tools}")
prefix=$tools/envs/$name
# An environment has its own path built in, so a move calls for a new one, as a change of pins does.
wanted=$({ declare -p conda pip programs prefix && declare -f build; } | sha256sum)
installed() { [[ $(cat "$prefix/.installed" 2>/dev/null) == "$wanted" ]]; }
if installed; then exit; fi

mkdir -p "$tools/envs" "$tools/bin"
# A second ./x waits here, then finds the first one's work.
exec 9>"$prefix.lock"
if command -v flock >/dev/null; then flock 9; fi
if installed; then exit; fi

command -v micromamba >/dev/null ||
    fail "the $name environment comes from conda-forge; put micromamba on PATH and run this again"

say "installing the $name environment, once"
scratch=$(mktemp -d "$tools/scratch.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
rm -rf "$prefix"
micromamba create --quiet --yes --root-prefix "$scratch" --prefix "$prefix" \
    --override-channels --channel conda-forge "${conda[@]}" >&2
export PATH=$prefix/bin:$PATH PYTHONNOUSERSITE=1
if ((${#pip[@]})); then
    python -m pip install --quiet --root-user-action ignore "${pip[@]}" >&2
fi
build >&2
for program in "${programs[@]}"; do
    ln -sfn "../envs/$name/bin/$program" "$tools/bin/$program"
done
echo "$wanted" >"$prefix/.installed"
