#!/usr/bin/env bash
# Installs the SDKs' linters and builds the TypeScript SDK.
set -euo pipefail

"$TOOLS/venv/bin/pip" install --quiet mypy==2.5.0 ruff==0.17.8
npm ci --prefix sdks/typescript --no-audit --no-fund --loglevel error
