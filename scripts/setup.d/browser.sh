#!/usr/bin/env bash
# Installs the viewer's bundler, and Chromium and its driver for the viewer tests.
set -euo pipefail

npm ci --prefix tests/browser --no-audit --no-fund --loglevel error

if [ -n "${CHROMIUM:-}" ] || [ -n "$(type -P chromium chromium-browser google-chrome)" ]; then
    exit 0
fi
if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    echo "the viewer's tests need Chromium; install it, or set CHROMIUM to its path" >&2
    exit 1
fi
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null
