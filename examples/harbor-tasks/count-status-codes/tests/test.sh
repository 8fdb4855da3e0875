#!/usr/bin/env bash

run_tests() {
    printf '200 3\n201 1\n404 2\n500 1\n' | diff - report.txt >&2
}

if run_tests; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
