#!/usr/bin/env bash
# Installs the official Python SDK of MCP, whose client and server the tests record and replay.
set -euo pipefail
"$TOOLS/venv/bin/python" -m pip install --quiet 'mcp>=2,<3'
