#!/usr/bin/env bash
# Installs the host and the Python SDK of the original Mira, a separate project. The tests check compatibility with
# its protocol and run directories.
set -euo pipefail

if [ ! -x "$TOOLS/original/bin/mira" ]; then
    CARGO_PROFILE_DEV_DEBUG=0 cargo install --quiet --debug mira-cli --version 0.5.0 --root "$TOOLS/original"
fi
if [ ! -d "$TOOLS/original/python/mira" ]; then
    "$TOOLS/venv/bin/pip" install --quiet --target "$TOOLS/original/python" mira-eval==0.5.0
fi
