#!/usr/bin/env bash
# Usage: install-tool.sh just|nats-server|prometheus|promtool|ruff|mypy
#
# Makes a tool available in .tools/bin. Each tool has a list of routes, cheapest first. A route
# sets `found` to a binary, and the first binary that runs and is new enough is linked.
#
# `set -e` does not reach into a function that is called as a condition, so routes chain with &&.
set -euo pipefail

JUST_MINIMUM=1.21.0
JUST_PINNED=1.48.1
NATS_MINIMUM=2.10.0
NATS_PINNED=2.10.27
DEBIAN_SUITE=trixie
NATS_RELEASES_URL=${NATS_RELEASES_URL:-https://github.com/nats-io/nats-server/releases/download}
PROMETHEUS_MINIMUM=2.42.0
RUFF_PINNED=0.17.8
MYPY_PINNED=2.5.0

tools=$(realpath -m "${GODWIT_TOOLS:-$(dirname "$0")/../.tools}")
tool=${1:-}

say() { echo "x: $*" >&2; }
fail() { say "$*" && exit 1; }
has() { command -v "$1" >/dev/null; }
at_least() { [[ -n $1 ]] && printf '%s\n' "$2" "$1" | sort --version-sort --check=quiet; }

usable() {
    local version
    version=$("$1" --version 2>/dev/null | grep -oE '[0-9]+\.[0-9]+\.[0-9]+' | sed -n 1p) &&
        if [[ -n $exactly ]]; then [[ $version == "$exactly" ]]; else at_least "$version" "$minimum"; fi
}

# Moves a download out of the scratch folder.
keep() { found=$tools/downloads/$tool && install -D -m 755 "$1" "$found"; }

from_path() {
    while read -r found; do
        if usable "$found"; then return; fi
    done < <(PATH=$PATH:/usr/local/sbin:/usr/sbin type -ap "$tool")
    return 1
}

from_conda() {
    has micromamba && say "installing just $JUST_PINNED with micromamba" &&
        rm -rf "$tools/just" &&
        micromamba create --quiet --yes --root-prefix "$scratch/mamba" --prefix "$tools/just" \
            --override-channels --channel conda-forge "just=$JUST_PINNED" &&
        found=$tools/just/bin/just
}

from_cargo() {
    has cargo && say "building just $JUST_PINNED, which takes a few minutes, once" &&
        cargo install --locked --debug --root "$scratch" --target-dir "$scratch/target" \
            "just@$JUST_PINNED" &&
        keep "$scratch/bin/just"
}

# Unpacks the package without installing it. Arguments go to apt-get.
unpack_deb() {
    rm -f "$scratch"/*.deb &&
        (cd "$scratch" && apt-get -qq -o APT::Sandbox::User="$(id -un)" "$@" download "$tool") &&
        dpkg-deb --extract "$scratch"/*.deb "$scratch/deb" &&
        keep "$(find "$scratch/deb/usr" -type f -path "*bin/$tool")"
}

from_system_packages() {
    has apt-cache &&
        at_least "$(LC_ALL=C apt-cache policy "$tool" | awk '/Candidate: [0-9]/ { print $2 }')" "$minimum" &&
        say "unpacking the system's $tool package" && unpack_deb
}

# Uses this machine's Debian mirror and keyring, with package lists of its own.
from_newer_debian() {
    local apt=$scratch/apt keyring=/usr/share/keyrings/debian-archive-keyring.gpg codename mirror
    has apt-get && grep -qx ID=debian /etc/os-release || return 1
    codename=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    # shellcheck disable=SC2016 # apt expands these
    mirror=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
        awk -v codename="$codename" '$1 == codename || $1 ~ /^(old)*stable$/ { print $2 }' | sed -n 1p)
    [[ -n $mirror ]] && mkdir -p "$apt"/{parts,lists/partial,cache} || return 1
    say "unpacking $tool from Debian $DEBIAN_SUITE"
    echo "deb [signed-by=$keyring target=Packages] $mirror $DEBIAN_SUITE main" >"$apt/sources.list"
    cat >"$apt/config" <<CONFIG
Dir::Etc::SourceList "$apt/sources.list";
Dir::Etc::SourceParts "$apt/parts";
Dir::State::Lists "$apt/lists";
Dir::Cache "$apt/cache";
APT::Sandbox::User "$(id -un)";
// The system's hooks would act on the system's own lists and caches.
#clear APT::Update;
CONFIG
    apt-get -qq -c "$apt/config" update && unpack_deb -c "$apt/config"
}

from_nats_release() {
    local arch name
    case $(uname -m) in
        x86_64) arch=amd64 ;;
        aarch64) arch=arm64 ;;
        *) return 1 ;;
    esac
    name=nats-server-v$NATS_PINNED-linux-$arch
    has curl && say "downloading $name" && (
        cd "$scratch" &&
            curl --fail --silent --show-error --location --connect-timeout 20 --remote-name-all \
                "$NATS_RELEASES_URL/v$NATS_PINNED"/{"$name.tar.gz",SHA256SUMS} &&
            grep -F "$name.tar.gz" SHA256SUMS | sha256sum --check --quiet &&
            tar -xzf "$name.tar.gz"
    ) && keep "$scratch/$name/nats-server"
}

from_pip() {
    has python3 && say "installing $tool $exactly" &&
        { "$tools/venv/bin/pip" --version &>/dev/null || python3 -m venv --clear "$tools/venv"; } &&
        "$tools/venv/bin/pip" install --quiet "$tool==$exactly" &&
        found=$tools/venv/bin/$tool
}

exactly='' minimum=''
case $tool in
    just)
        minimum=$JUST_MINIMUM
        routes=(from_path from_conda from_cargo)
        advice="put just $minimum or later on PATH"
        ;;
    nats-server)
        minimum=$NATS_MINIMUM
        routes=(from_path from_system_packages from_newer_debian from_nats_release)
        advice="put nats-server $minimum or later on PATH, or set NATS_RELEASES_URL to a mirror"
        ;;
    prometheus | promtool)
        minimum=$PROMETHEUS_MINIMUM
        routes=(from_path from_system_packages from_newer_debian)
        advice="put $tool $minimum or later on PATH"
        ;;
    ruff | mypy)
        # Exact, because each release of a linter finds different things.
        if [[ $tool == ruff ]]; then exactly=$RUFF_PINNED; else exactly=$MYPY_PINNED; fi
        routes=(from_path from_pip)
        advice="install Python 3 with its venv module, or put $tool $exactly on PATH"
        ;;
    *) fail "usage: install-tool.sh just|nats-server|prometheus|promtool|ruff|mypy" ;;
esac

link=$tools/bin/$tool
if usable "$link"; then exit; fi

mkdir -p "$tools/bin"
# A second ./x waits here, then finds the first one's work.
exec 9>"$tools/lock"
if has flock; then flock 9; fi
if usable "$link"; then exit; fi

scratch=$(mktemp -d "$tools/scratch.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
for route in "${routes[@]}"; do
    if "$route" >&2 && usable "$found"; then
        # Relative inside the tools folder, so that the checkout can move.
        found=$(realpath --no-symlinks "$found")
        ln -sfn "${found/#"$tools"\//../}" "$link"
        exit
    fi
done
fail "cannot install $tool; $advice"
