#!/usr/bin/env bash
# Installs actionlint from conda-forge, unless it is on PATH. It checks the workflow in docs/ci.md.
set -euo pipefail

command -v actionlint >/dev/null && exit
command -v micromamba >/dev/null || { echo "the checks need actionlint; install it, or micromamba" >&2; exit 1; }
micromamba create --quiet --yes --prefix "$TOOLS/actionlint" --channel conda-forge actionlint=1.7.12
ln -sf "$TOOLS/actionlint/bin/actionlint" "$TOOLS/bin/actionlint"
