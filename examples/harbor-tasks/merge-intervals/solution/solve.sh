#!/usr/bin/env bash
set -eu

cat >merge.sh <<'SCRIPT'
#!/usr/bin/env bash
sort -n | awk '
    NR > 1 && $1 > end { print start, end }
    NR == 1 || $1 > end { start = $1; end = $2 }
    $2 > end { end = $2 }
    END { if (NR) print start, end }'
SCRIPT
