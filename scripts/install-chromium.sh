#!/usr/bin/env bash
# Usage: install-chromium.sh
#
# Makes .tools/bin/chromium, for the dashboard's tests: a link to one on PATH, or else Debian's
# headless build, unpacked with the libraries that this machine lacks and with fonts of its own.
set -euo pipefail

FONTS=(fonts-inter fonts-jetbrains-mono)

say() { echo "x: $*" >&2; }
fail() { say "$*" && exit 1; }
usable() { "$1" --version &>/dev/null; }

tools=$(realpath -m "${GODWIT_TOOLS:-$(dirname "$0")/../.tools}")
link=$tools/bin/chromium root=$tools/chromium
if usable "$link"; then exit; fi

mkdir -p "$tools/bin"
# A second ./x waits here, then finds the first one's work.
exec 9>"$root.lock"
if command -v flock >/dev/null; then flock 9; fi
if usable "$link"; then exit; fi

for name in chromium-headless-shell chromium chromium-browser google-chrome; do
    if found=$(command -v "$name") && usable "$found"; then
        ln -sfn "$found" "$link"
        exit
    fi
done

advice="cannot install Chromium; run apt-get update, or put chromium or google-chrome on PATH"
plan=$(LC_ALL=C apt-get --simulate --no-install-recommends install chromium-headless-shell) ||
    fail "$advice"
mapfile -t packages < <(awk '$1 == "Inst" { print $2 }' <<<"$plan")

say "unpacking the system's chromium-headless-shell package, once"
scratch=$(mktemp -d "$tools/scratch.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
(cd "$scratch" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${packages[@]}" "${FONTS[@]}") ||
    fail "$advice"
rm -rf "$root"
for package in "$scratch"/*.deb; do dpkg-deb --extract "$package" "$root"; done

cat >"$root/fonts.conf" <<'CONFIG'
<fontconfig>
  <dir prefix="relative">usr/share/fonts</dir>
  <cachedir prefix="xdg">fontconfig</cachedir>
  <alias><family>sans-serif</family><prefer><family>Inter</family></prefer></alias>
  <alias><family>monospace</family><prefer><family>JetBrains Mono</family></prefer></alias>
</fontconfig>
CONFIG
cat >"$root/run" <<'SCRIPT'
#!/bin/sh
root=$(dirname "$(realpath "$0")")
libraries=$root/usr/lib/$(uname -m)-linux-gnu
export LD_LIBRARY_PATH="$libraries:$libraries/pulseaudio" FONTCONFIG_FILE="$root/fonts.conf"
export XDG_CACHE_HOME="$root/cache"
exec "$root/usr/lib/chromium/chromium-headless-shell" "$@"
SCRIPT
chmod +x "$root/run"
ln -sfn ../chromium/run "$link"
usable "$link" || fail "$advice"
