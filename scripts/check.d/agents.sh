#!/usr/bin/env bash
# Checks the formatting of, and lints, the Python agents and servers of the tests and examples.
set -euo pipefail

ruff format --no-cache --line-length 120 --check tests/agents tests/traces examples/orders
ruff check --no-cache --line-length 120 tests/agents tests/traces examples/orders
rustfmt --edition 2024 --check tests/traces/rig/src/main.rs
