#!/usr/bin/env bash
# Installs the providers' official Python clients, whose calls the tests record and replay.
set -euo pipefail
"$TOOLS/venv/bin/python" -m pip install --quiet 'openai>=3,<4' 'anthropic>=2,<3' 'google-genai>=3,<4'
