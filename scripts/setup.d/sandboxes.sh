#!/usr/bin/env bash
# Installs bubblewrap, socat and Podman, and builds the base image of the container tests without a registry.
set -euo pipefail

missing=$(for program in bwrap socat podman runc busybox bash-static ip; do command -v $program >/dev/null || echo $program; done)
if [ -n "$missing" ]; then
    if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
        echo "the sandbox tests need these programs; install them:" $missing >&2
        exit 1
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        bubblewrap socat podman runc busybox-static bash-static iproute2 >/dev/null
fi

# The tests' own Podman configuration and image store. The settings allow Podman to run inside another container.
root=$TOOLS/podman
mkdir -p "$root"
cat >"$root/containers.conf" <<CONFIG
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
netns = "none"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
CONFIG
cat >"$root/storage.conf" <<CONFIG
[storage]
driver = "overlay"
graphroot = "$root/storage"
runroot = "${XDG_RUNTIME_DIR:-/run}/mira-test-podman-$(cksum <<<"$root" | cut -d' ' -f1)"
CONFIG
cat >"$TOOLS/bin/podman.new" <<SCRIPT
#!/bin/sh
export CONTAINERS_CONF="$root/containers.conf" CONTAINERS_STORAGE_CONF="$root/storage.conf"
exec "$(type -aP podman | grep -vxFm1 "$TOOLS/bin/podman")" "\$@"
SCRIPT
chmod +x "$TOOLS/bin/podman.new"
mv "$TOOLS/bin/podman.new" "$TOOLS/bin/podman"
hash -r

# The example tasks name this image, which consists of Bash and BusyBox. A stand-in is built from Debian's packages.
image=docker.io/library/bash:5
podman image exists $image && exit
rootfs=$(mktemp -d)
trap 'rm -rf "$rootfs"' EXIT
mkdir -p "$rootfs"/{bin,etc,root,tmp,usr/bin}
chmod 755 "$rootfs"
chmod 1777 "$rootfs/tmp"
cp "$(command -v busybox)" "$rootfs/bin/busybox"
cp "$(command -v bash-static)" "$rootfs/bin/bash"
for applet in $(busybox --list); do [ -e "$rootfs/bin/$applet" ] || ln -s busybox "$rootfs/bin/$applet"; done
ln -s /bin/busybox "$rootfs/usr/bin/env"
echo 'root:x:0:0:root:/root:/bin/sh' >"$rootfs/etc/passwd"
tar -C "$rootfs" -c . | podman import --quiet --change 'ENV PATH=/usr/local/bin:/usr/bin:/bin' - $image >/dev/null
