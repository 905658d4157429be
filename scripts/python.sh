#!/usr/bin/env bash
# Usage: python.sh check|format
#
# Runs ruff on every Python file that git does not ignore, and mypy on those that are not tests.
set -euo pipefail
cd "$(dirname "$0")/.."

listing=$(git -c core.quotePath=false ls-files --cached --others --exclude-standard '*.py')
files=() sources=()
while IFS= read -r file; do
    [[ -f $file ]] || continue
    files+=("$file")
    case /$file in
        */tests/* | */test_*.py | */conftest.py) ;;
        *) sources+=("$file") ;;
    esac
done <<<"$listing"
((${#files[@]})) || exit 0

scripts/install-tool.sh ruff
case ${1:-} in
    format) ruff format "${files[@]}" ;;
    check)
        ruff check "${files[@]}"
        ruff format --check "${files[@]}"
        if ((${#sources[@]})); then
            scripts/install-tool.sh mypy
            mypy "${sources[@]}"
        fi
        ;;
    *)
        echo "usage: python.sh check|format" >&2
        exit 2
        ;;
esac
