#!/usr/bin/env bash
# Runs actionlint on the release workflow, and on the workflow in docs/ci.md.
set -euo pipefail

actionlint .github/workflows/*.yml
sed -n '/^```yaml$/,/^```$/p' docs/ci.md | grep -v '^```' | actionlint -stdin-filename docs/ci.md -
