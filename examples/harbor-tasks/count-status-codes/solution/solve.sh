#!/usr/bin/env bash
set -eu

awk '!/^#/ { counts[$NF]++ } END { for (status in counts) print status, counts[status] }' access.log | sort -n >report.txt
