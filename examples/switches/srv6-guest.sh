#!/bin/busybox sh
# The only program of srv6.sh's guest. It builds the switch, then runs each line from the console.

/bin/busybox --install -s /bin
ip() { /bin/ip "$@"; } # not BusyBox's
tc() { /bin/tc "$@"; }
set_net() { echo "$2" >"/proc/sys/net/$1"; }

OPEN="tbf rate 10gbit burst 1m limit 96000"
RED="red limit 96000 avpkt 4000 probability 1 bandwidth 10gbit"

ports() {
  ip link set lo up
  for n in 1 2 3 4; do
    echo "link set eth$((n - 1)) name s$n mtu 9000 up"
    echo "address add 2001:db8:$n::1/64 dev s$n"
    echo "address add 198.18.$n.1/24 dev s$n"
    echo "neighbour add 2001:db8:$n::2 lladdr 02:00:00:00:01:0$n dev s$n"
    echo "neighbour add 198.18.$n.2 lladdr 02:00:00:00:01:0$n dev s$n"
  done | ip -batch -
}

routes() {
  set_net ipv6/fib_multipath_hash_fields 0x3f
  set_net ipv6/fib_multipath_hash_policy 3
  ip -batch - <<ROUTES
route add 2001:db8:a::1 via 2001:db8:2::2
route add 203.0.113.1 via 198.18.3.2
route add 2001:db8:b::1 nexthop via 2001:db8:2::2 nexthop via 2001:db8:3::2 nexthop via 2001:db8:4::2
route add fcbb:bb00:2::/48 via 2001:db8:2::2
route add fcbc:2::/32 via 2001:db8:4::2
ROUTES
  # A hop field in the UDP source port. A rule takes no mask, so each value is four ranges.
  for value in 1 2 3; do
    echo "route add default via 2001:db8:$((value + 1))::2 table $value"
    for top in 0 1 2 3; do
      first=$((top << 14 | value << 10))
      echo "rule add to 2001:db8:c::1 sport $first-$((first + 1023)) table $value"
    done
  done | ip -6 -batch -
  # End.DT46 looks the inner packet up in a VRF.
  set_net vrf/strict_mode 1
  ip -batch - <<ROUTES
link add inner up type vrf table 10
route add 2001:db8:a::1 via 2001:db8:2::2 dev s2 table 10
route add 203.0.113.1 via 198.18.3.2 dev s3 table 10
ROUTES
}

configure() {
  sid fcbb:bb00:1::/48 End flavors next-csid lblen 32 nflen "$NFLEN"
  sid fcbb:bb00:3::/48 End flavors psp,next-csid lblen 32 nflen "$NFLEN"
  sid fcbb:bb00:e001::/48 End.X nh6 "2001:db8:$UA_PORT::2" flavors next-csid lblen 32 nflen "$NFLEN"
  # Linux has no USD flavour, so a second entry decapsulates where this uSID is the last.
  sid fcbc:1::/32 End flavors next-csid lblen 16 nflen "$NFLEN"
  sid fcbc:1::/128 End.DT46 vrftable 10
  for n in 2 3 4; do
    for class in 24 26 28; do red "$n" "$class"; done
  done | tc -batch -
}

sid() {
  local prefix=$1
  shift
  ip -6 route replace "$prefix" encap seg6local action "$@" dev s1
}

# PORT CLASS. With ECN off, RED's thresholds are at the queue's limit, so that it only drops at the tail.
red() {
  # So small a burst makes RED's average follow the queue's depth closely.
  local marking="min 16000 max 48000 burst 4 ecn"
  [ "$ECN" = on ] || marking="min 96000 max 96001 burst 24"
  echo "qdisc replace dev s$1 parent $2:1 handle 1$2: $RED $marking"
}

# A queue to each data DSCP, and one of higher priority, 48, for control and trimmed frames.
queues() {
  local rate="htb rate 10gbit burst 1m cburst 1m quantum 9100"
  for n in 2 3 4; do
    echo "qdisc add dev s$n root handle 1: htb default 1"
    echo "class add dev s$n parent 1: classid 1:1 $rate prio 0"
    for class in 24 26 28 48; do
      echo "class add dev s$n parent 1: classid 1:$class $rate prio $((class != 48))"
      echo "qdisc add dev s$n parent 1:$class handle $class: $OPEN"
    done
    for dscp in 9 11 24 26 28 48; do
      class=$((dscp < 24 ? 48 : dscp))
      echo "filter add dev s$n parent 1: protocol ip u32 match ip dsfield $((dscp << 2)) 0xfc flowid 1:$class"
      echo "filter add dev s$n parent 1: protocol ipv6 u32 match u16 $((dscp << 6)) 0x0fc0 at 0 flowid 1:$class"
    done
  done | tc -batch -
}

# PORT DSCP. The shaper lets one frame out, then none for ten minutes.
hold() {
  tc qdisc change dev "s$1" parent "1:$2" handle "$2:" tbf rate 800bit burst 9100 overhead 60000 limit 96000
}

release() {
  tc qdisc change dev "s$1" parent "1:$2" handle "$2:" $OPEN
  ping -6 -q -c 1 "ff02::1%s$1" >/dev/null # the scheduler sleeps until it is given a packet
  while tc -s qdisc show dev "s$1" | grep -q 'backlog [1-9]'; do :; done
  # Under a shaper RED never sees its queue idle, and would keep its average.
  [ "$2" = 48 ] || red "$1" "$2" | tc -batch -
}

(
  set -e
  mount -t proc proc /proc
  mount -t devtmpfs dev /dev
  stty -echo
  for module in /modules/*; do insmod "$module"; done
  set_net ipv6/conf/all/forwarding 1
  set_net ipv4/conf/all/forwarding 1
  for n in 0 1 2 3; do set_net "ipv6/conf/eth$n/accept_dad" 0; done
  ports
  routes
  queues
)
echo "status=$?"
while read -r line; do
  (set -e; eval "$line")
  echo "status=$?"
done
