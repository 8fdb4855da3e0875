#!/usr/bin/env bash
# Installs the ATIF reference validator, which checks the output of `cargo mira export`.
set -euo pipefail

"$TOOLS/venv/bin/pip" install --quiet 'atif[cli]==2.0.0'
