#!/usr/bin/env bash
# Checks that the API documentation builds without warnings.
set -euo pipefail

# `--workspace` enables every feature, and reuses the dependency artifacts that clippy has already built.
RUSTDOCFLAGS="-D warnings" cargo doc --workspace --lib --no-deps --locked
