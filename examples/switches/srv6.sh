#!/bin/bash
# Linux's SRv6, in Debian's 6.12 kernel under QEMU:  ./srv6.sh run mrc run --device srv6.yaml
# `./srv6.sh fetch` gets the kernel first. srv6-guest.sh configures the switch.
set -eu
HERE=$(cd "$(dirname "$0")" && pwd)
. "$HERE/bed.sh"

# Settings. srv6.yaml declares these values.
: "${NFLEN:=16}" # the bits of a uSID
: "${UA_PORT:=3}"
: "${ECN:=on}"

KERNEL=${MRC_GUEST_KERNEL:-$HERE/../../build/guest-kernel} # an unpacked linux-image package
MODULES="failover net_failover virtio_net sch_htb sch_tbf sch_red cls_u32 vrf"

fetch() {
  local package
  package=$(apt-cache depends linux-image-6.12-cloud-amd64 | sed -n 's/.*Depends: //p' | head -1)
  : "${package:?apt does not know linux-image-6.12-cloud-amd64 from Debian 12; try apt-get update}"
  download=$(mktemp -d)
  trap 'rm -r "$download"' EXIT
  [ "$(id -u)" -ne 0 ] || chown _apt "$download" # the user as whom apt downloads
  (cd "$download" && apt-get download -qq "$package")
  mkdir -p "$KERNEL"
  dpkg-deb --extract "$download"/*.deb "$KERNEL"
}

# The guest's whole file system: BusyBox, this host's ip and tc, and the modules.
initramfs() (
  mkdir "$DIR/root" && cd "$DIR/root"
  mkdir bin dev modules proc
  programs=("$(command -v busybox)" "$(command -v ip)" "$(command -v tc)")
  cp "${programs[@]}" bin
  ldd "${programs[@]}" 2>/dev/null | grep -o '/[^ ]*\.so[^ ]*' | sort -u | xargs cp --parents -t .
  count=0
  for module in $MODULES; do
    count=$((count + 1)) # the guest loads them in this order
    busybox xzcat "$(find "$KERNEL" -path "*/$1/*" -name "$module.ko.xz")" >"modules/$count.ko"
  done
  cp "$HERE/srv6-guest.sh" init
  find . | busybox cpio -o -H newc 2>/dev/null
)

build() {
  local image ports=()
  need ip tc busybox qemu-system-x86_64
  image=$(printf '%s\n' "$KERNEL"/boot/vmlinuz-* | sort -V | tail -1)
  [ -e "$image" ] || { echo "there is no kernel in $KERNEL; run: $0 fetch" && exit 2; }
  initramfs "${image##*/vmlinuz-}" >"$DIR/initramfs"
  for n in $PORTS; do
    ip tuntap add "t$n" mode tap
    ip link set "t$n" mtu 9000 up
    ports+=(-netdev "tap,id=p$n,ifname=t$n,script=no,downscript=no")
    ports+=(-device "virtio-net-pci,netdev=p$n,mac=02:00:00:00:02:0$n,romfile=,rx_queue_size=1024")
  done
  mkfifo "$DIR"/console.{in,out}
  daemon qemu-system-x86_64 -accel tcg -m 256 -nodefaults -display none -no-reboot "${ports[@]}" \
    -serial "pipe:$DIR/console" -kernel "$image" -initrd "$DIR/initramfs" \
    -append "console=ttyS0 loglevel=1 panic=-1 mitigations=off cryptomgr.notests" 2>"$DIR/qemu.log"
  answer 120 || { cat "$DIR/qemu.log" && exit 1; }
}

# Runs a shell command in the guest, over its serial console.
guest() {
  echo "NFLEN=$NFLEN UA_PORT=$UA_PORT ECN=$ECN; $*" 1<>"$DIR/console.in"
  answer 30
}

answer() {
  local line
  while read -r -t "$1" line; do
    line=${line%$'\r'}
    [[ $line != status=* ]] || return "${line#status=}"
    echo "$line"
  done <>"$DIR/console.out"
  echo "the guest does not answer" >&2
  return 1
}

configure() { guest configure; }
hold() { guest hold "$@"; }
release() { guest release "$@"; }

if [ "${1:-}" = fetch ]; then fetch; else main "$@"; fi
