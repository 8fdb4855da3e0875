#!/usr/bin/env bash
set -eu

sed -i -E 's/^fmt([( ])/format_price\1/' prices.sh receipt.sh
