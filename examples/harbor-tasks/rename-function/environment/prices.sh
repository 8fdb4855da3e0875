fmt_width=8

fmt() {
    printf "%${fmt_width}s\n" "$(($1 / 100)).$(printf %02d $(($1 % 100)))"
}
