#!/usr/bin/env bash
set -eu

cat >median.sh <<'SCRIPT'
#!/usr/bin/env bash
sorted=($(printf '%s\n' "$@" | sort -n))
echo $(((sorted[($# - 1) / 2] + sorted[$# / 2]) / 2))
SCRIPT
