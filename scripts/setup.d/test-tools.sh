#!/usr/bin/env bash
# Installs nextest and cargo-insta, which the tests run on temporary packages.
set -euo pipefail

for tool in cargo-nextest@0.9.155 cargo-insta@1.49.0; do
    command -v "${tool%@*}" >/dev/null || cargo install --quiet --locked --debug --root "$TOOLS" "$tool"
done
