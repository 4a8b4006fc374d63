#!/bin/bash
# This kernel's forwarding as an MRC switch:  ./linux.sh run mrc run --device linux.yaml
set -eu
. "$(dirname "$0")/bed.sh"

# Settings. linux.yaml declares these values.
: "${HOP_SHIFT:=10}"    # the UDP source port's bits below its hop field
: "${TRIMMABLE:=26,28}" # DSCPs
: "${ECN:=on}"

LIMIT=96000
OPEN="tbf rate 10gbit burst 1m limit $LIMIT"

build() {
  need ip tc nft
  set_net ipv6/conf/all/forwarding 1
  for n in $PORTS; do
    ip link add "t$n" mtu 9000 up type veth peer name "s$n" mtu 9000 address "02:00:00:00:02:0$n"
    set_net "ipv6/conf/s$n/accept_dad" 0
    set_net "ipv6/conf/s$n/disable_ipv6" 0
    set_net "ipv4/conf/t$n/forwarding" 0
    set_net "ipv4/conf/s$n/forwarding" 1
    ip link set "s$n" up
    ip link set "t$n" arp off
    ip address add "2001:db8:$n::1/64" dev "s$n"
    ip address add "198.18.$n.1/24" dev "s$n"
    # A packet marked N leaves by port N. The tester answers for the next hops.
    ip -6 route add default via "2001:db8:$n::2" table "$n"
    ip -4 route add default via "198.18.$n.2" table "$n"
    ip -6 rule add fwmark "$n" table "$n"
    ip -4 rule add fwmark "$n" table "$n"
    queues "$n"
  done

  ip route add 2001:db8:a::1 via 2001:db8:2::2
  ip route add 203.0.113.1 via 198.18.3.2
  ip route add fcbb:bb00:2::/48 via 2001:db8:2::2

  # ECMP on the addresses, the protocol, the ports and IPv6's flow label.
  set_net ipv6/fib_multipath_hash_fields 0x3f
  set_net ipv4/fib_multipath_hash_fields 0x37
  set_net ipv6/fib_multipath_hash_policy 3
  set_net ipv4/fib_multipath_hash_policy 3
  ip route add 2001:db8:b::1 nexthop via 2001:db8:2::2 nexthop via 2001:db8:3::2 nexthop via 2001:db8:4::2
  ip route add 203.0.113.2 nexthop via 198.18.2.2 nexthop via 198.18.3.2 nexthop via 198.18.4.2
}

configure() {
  local mask=$((0xf << HOP_SHIFT)) ports="$((1 << HOP_SHIFT)) : 2, $((2 << HOP_SHIFT)) : 3, $((3 << HOP_SHIFT)) : 4"
  nft -f - <<RULES
flush ruleset
table netdev switch {
  chain steer {
    type filter hook ingress device s1 priority 0
    # Hop fields: four bits of the UDP source port, or of the flow label.
    ip6 daddr 2001:db8:c::1 meta mark set udp sport & $mask map { $ports }
    ip6 daddr 2001:db8:c::2 meta mark set @nh,16,16 & 0x0f00 map { 0x0100 : 2, 0x0200 : 3, 0x0300 : 4 }
    ip daddr 203.0.113.3 meta mark set udp sport & $mask map { $ports }
    # A uN and a uA.
    ip6 daddr fcbb:bb00:1::/48 goto usid
    ip6 daddr fcbb:bb00:e001::/48 meta mark set 3 goto usid
  }
  # Shift the container or, if it is used up, promote a segment from an SRH of one or two.
  chain usid {
    @nh,240,80 != 0 @nh,224,80 set @nh,240,80 @nh,304,16 set 0 accept
    # Last Entry must not point past an SRH that holds one segment (RFC 8986, section 4.1).
    ip6 nexthdr 43 @nh,328,8 2 @nh,352,8 != 0 drop
    ip6 nexthdr 43 @nh,344,8 1 @nh,192,128 set @nh,384,128 @nh,344,8 set 0 accept
    ip6 nexthdr 43 @nh,344,8 2 @nh,352,8 1 @nh,192,128 set @nh,512,128 @nh,344,8 set 1 accept
    drop
  }
  # A hold fills this. The IP layer, which comes next, cuts a frame to its IP length.
  chain held {
    type filter hook ingress device s1 priority 1
  }
  chain full {
    meta protocol ip6 @nh,4,6 { $TRIMMABLE } goto trim
    ip dscp { $TRIMMABLE } goto trim
  }
  chain trim {
    meta protocol ip6 ip6 length > 202 ip6 length set 202
    meta protocol ip ip length > 242 ip length set 242
    meta protocol ip6 @nh,4,6 set 9
    meta protocol ip ip dscp set 9
    fib daddr . mark oifname s3 meta protocol ip6 @nh,4,6 set 11
    fib daddr . mark oifname s3 meta protocol ip ip dscp set 11
    accept
  }
  # A raw write, since "ip6 ecn set ce" does nothing in nftables 1.0.6.
  chain congested {
    meta protocol ip6 @nh,10,2 != 0 @nh,10,2 set 3
    meta protocol ip ip ecn != not-ect ip ecn set ce
  }
}
RULES
  [ "$ECN" = on ] || nft flush chain netdev switch congested
}

# A queue to each data DSCP, and one of higher priority, 48, for control and trimmed frames.
queues() {
  local dscp class rate="htb rate 10gbit burst 1m cburst 1m quantum 9100"
  {
    echo "qdisc add dev s$1 root handle 1: htb default 1"
    echo "class add dev s$1 parent 1: classid 1:1 $rate prio 0"
    for class in 24 26 28 48; do
      echo "class add dev s$1 parent 1: classid 1:$class $rate prio $((class != 48))"
      echo "qdisc add dev s$1 parent 1:$class handle $class: $OPEN"
    done
    for dscp in 9 11 24 26 28 48; do
      class=$((dscp < 24 ? 48 : dscp))
      echo "filter add dev s$1 parent 1: protocol ip u32 match ip dsfield $((dscp << 2)) 0xfc flowid 1:$class"
      echo "filter add dev s$1 parent 1: protocol ipv6 u32 match u16 $((dscp << 6)) 0x0fc0 at 0 flowid 1:$class"
    done
  } | tc -batch -
}

# PORT DSCP. The shaper lets one frame out, then none for ten minutes. nftables cannot see a queue's depth,
# so quotas count the bytes that have come since the hold.
hold() {
  tc qdisc change dev "s$1" parent "1:$2" handle "$2:" tbf rate 800bit burst 9100 overhead 60000 limit $LIMIT
  nft -f - <<RULES
add chain netdev switch depth
flush chain netdev switch depth
add rule netdev switch depth quota over $((LIMIT - 2000)) bytes jump full
add rule netdev switch depth quota over 32000 bytes goto congested
add rule netdev switch held meta protocol ip6 @nh,4,6 $2 fib daddr . mark oifname s$1 goto depth
add rule netdev switch held ip dscp $2 fib daddr . mark oifname s$1 goto depth
RULES
}

release() {
  nft flush chain netdev switch held
  tc qdisc change dev "s$1" parent "1:$2" handle "$2:" $OPEN
  echo >"/dev/udp/ff02::1%s$1/9" # the scheduler sleeps until it is given a packet
}

main "$@"
