#!/usr/bin/env bash
set -eu

cat >backup.sh <<'SCRIPT'
#!/usr/bin/env bash
set -e
shopt -s nullglob
mkdir -p "$2"
for file in "$1"/*.txt; do
    cp "$file" "$2"
done
SCRIPT
