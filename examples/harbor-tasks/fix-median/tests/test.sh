#!/usr/bin/env bash

assert_median() {
    local actual
    actual=$(bash median.sh "${@:2}")
    [ "$actual" = "$1" ] || { echo "median of ${*:2}: expected $1, found $actual" >&2; return 1; }
}

run_tests() {
    assert_median 7 7 && assert_median 10 100 9 10 && assert_median 5 8 2 4 6 && assert_median -3 -10 -3 5
}

if run_tests; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
