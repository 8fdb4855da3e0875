#!/usr/bin/env bash
# Installs rust-analyzer and the standard library source for the editor integration test.
set -euo pipefail

rust-analyzer --version >/dev/null 2>&1 && exit
if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    apt-get update -qq
fi
if ! apt-cache show rust-web-analyzer >/dev/null 2>&1; then
    rustup component add rust-analyzer rust-src
    exit
fi

# Debian's packages conflict with rustup, so they are extracted instead of installed.
get_first_dependency() { apt-cache depends "$1" | grep -om1 "$2[^ ]*"; }
std_package=$(get_first_dependency rust-web-analyzer libstd-rust)
root=$TOOLS/rust-analyzer
mkdir -p "$root" "$TOOLS/bin"
cd "$root"
apt-get -qq -o APT::Sandbox::User="$(id -un)" download rust-web-analyzer rust-web-src "$std_package" "$(get_first_dependency "$std_package" libllvm)"
for package in *.deb; do
    dpkg -x "$package" .
    rm "$package"
done
cat >"$TOOLS/bin/rust-analyzer" <<SCRIPT
#!/bin/sh
export LD_LIBRARY_PATH="$(echo "$root"/usr/lib/*-linux-gnu):$root/usr/lib" RUST_SRC_PATH="$(echo "$root"/usr/src/rustc-*/library)"
exec "$root/usr/bin/rust-analyzer" "\$@"
SCRIPT
chmod +x "$TOOLS/bin/rust-analyzer"
