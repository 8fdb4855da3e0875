#!/usr/bin/env bash
# Checks the formatting of, and lints, the benchmark sources that belong to no workspace package.
set -euo pipefail

rustfmt --edition 2024 --check tests/bench/*.rs
ruff format --no-cache --line-length 120 --check tests/bench
ruff check --no-cache --line-length 120 tests/bench
