#!/usr/bin/env bash
# Checks the viewer and its browser tests with the formatter and the linter that the TypeScript SDK installs, and
# that the viewer's bundle is up to date.
set -euo pipefail
PATH="$PWD/sdks/typescript/node_modules/.bin:$PATH"

prettier --config sdks/typescript/package.json --check mira/crates/mira-report/viewer tests/browser
eslint --config mira/crates/mira-report/viewer/eslint.config.mjs mira/crates/mira-report/viewer tests/browser

bundle=$(mktemp -d)
trap 'rm -r "$bundle"' EXIT
scripts/bundle-viewer "$bundle"
if ! diff --brief --exclude=.gitattributes "$bundle" mira/crates/mira-report/bundle; then
    echo "the viewer's bundle is stale; run scripts/bundle-viewer" >&2
    exit 1
fi
