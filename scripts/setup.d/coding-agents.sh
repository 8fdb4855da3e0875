#!/usr/bin/env bash
# Installs Claude Code and Codex, which the tests run against a mock provider in a network namespace.
set -euo pipefail

npm install --prefix "$TOOLS/agents" --no-audit --no-fund --loglevel error \
    @anthropic-ai/claude-code@2.1.361 @openai/codex@0.182.0
ln -sf "$TOOLS"/agents/node_modules/.bin/{claude,codex} "$TOOLS/bin"
