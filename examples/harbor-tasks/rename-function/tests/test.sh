#!/usr/bin/env bash

run_tests() {
    printf '   12.50\n    0.05\n' | diff - <(bash receipt.sh) >&2 &&
        bash -c 'source ./prices.sh; declare -F format_price && ! declare -F fmt && [ "$fmt_width" = 8 ]' >&2
}

if run_tests; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
