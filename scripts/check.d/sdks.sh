#!/usr/bin/env bash
# Checks that the SDKs' generated types are up to date, and runs the SDKs' formatters, linters and type checkers.
set -euo pipefail
cd sdks

python3 generate.py --check
ruff format --no-cache --check .
ruff check --no-cache .
mypy --strict --python-version 3.10 --cache-dir "$TOOLS/mypy" generate.py python/src

cd typescript
npx --no -- prettier --config package.json --check . ../conformance/*.mjs ../../tests/bench/study.mjs
npx --no -- eslint src
npx --no -- tsc --noEmit
