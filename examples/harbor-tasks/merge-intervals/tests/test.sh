#!/usr/bin/env bash
# Writes reward.json, with the overall reward and a value for each case.

score_case() {
    if [ "$(printf "$1" | bash merge.sh)" = "$(printf "$2")" ]; then echo 1; else echo 0; fi
}

disjoint=$(score_case '1 2\n4 5\n' '1 2\n4 5')
unsorted=$(score_case '10 12\n2 4\n4 6\n' '2 6\n10 12')
nested=$(score_case '1 9\n2 3\n' '1 9')

cat >/logs/verifier/reward.json <<JSON
{"reward": $((disjoint && unsorted && nested)), "disjoint": $disjoint, "unsorted": $unsorted, "nested": $nested}
JSON
