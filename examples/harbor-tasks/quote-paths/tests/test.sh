#!/usr/bin/env bash

run_tests() {
    local root
    root=$(mktemp -d)
    mkdir "$root/my notes" "$root/empty"
    touch "$root/my notes/to do.txt" "$root/my notes/photo.png"
    bash backup.sh "$root/my notes" "$root/first copy" >&2 &&
        [ "$(ls "$root/first copy")" = "to do.txt" ] &&
        bash backup.sh "$root/empty" "$root/second" >&2
}

if run_tests; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
