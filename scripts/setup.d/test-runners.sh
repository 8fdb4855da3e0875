#!/usr/bin/env bash
# Installs pytest, for the plugin's tests and type checks, and wheel, for scripts/package.
set -euo pipefail
"$TOOLS/venv/bin/python" -m pip install --quiet pytest pytest-xdist wheel
