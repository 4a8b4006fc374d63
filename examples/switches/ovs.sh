#!/bin/bash
# Open vSwitch's userspace datapath as an MRC switch:  ./ovs.sh run mrc run --device ovs.yaml
set -eu
. "$(dirname "$0")/bed.sh"

# Settings. ovs.yaml declares these values.
: "${HASH_PORTS:=udp_src,udp_dst}" # what ECMP hashes besides the addresses and the flow label
: "${TRIM_SIZE:=256}"
: "${LAST_HOP_PORT:=3}"

export OVS_RUNDIR=$DIR OVS_DBDIR=$DIR OVS_LOGDIR=$DIR OVS_SYSCONFDIR=$DIR

ofctl() {
  ovs-ofctl -O OpenFlow15 "$1" switch "${@:2}"
  ovs-appctl revalidator/purge # so that no cached flow outlives its rule
}

build() {
  need ip ovs-vswitchd
  ovsdb-tool create
  daemon ovsdb-server -vconsole:err -vsyslog:off --remote="punix:$DIR/db.sock"
  until [ -S "$DIR/db.sock" ]; do kill -0 $! && sleep 0.05 || exit; done
  ovs-vsctl --no-wait init
  daemon ovs-vswitchd -vconsole:err -vsyslog:off --pidfile --disable-system
  ovs-vsctl --timeout 30 add-br switch -- set bridge switch datapath_type=netdev fail_mode=secure
  for n in $PORTS; do
    ovs-vsctl --timeout 30 add-port switch "t$n" -- set interface "t$n" type=internal ofport_request="$n" mtu_request=9000
    ip link set "t$n" up
    # Table 1 addresses the frame for the port in reg0, and table 2 sends it.
    ofctl add-flows - <<FLOWS
table=1,reg0=$n actions=set_field:02:00:00:00:02:0$n->eth_src,set_field:02:00:00:00:01:0$n->eth_dst,goto_table:2
table=2,priority=0,reg0=$n actions=output:$n
FLOWS
  done
}

configure() {
  local fields="ip_src,ip_dst,ipv6_src,ipv6_dst,ipv6_label,$HASH_PORTS"
  local buckets="bucket=$(to 2),bucket=$(to 3),bucket=$(to 4)"
  ofctl del-groups
  ofctl add-group "group_id=1,type=select,selection_method=hash,fields($fields),$buckets"

  local shift="move:ipv6_dst[0..79]->ipv6_dst[16..95],load:0->ipv6_dst[0..15]"
  ofctl add-flows - <<FLOWS
ipv6,ipv6_dst=2001:db8:a::1 actions=dec_ttl,$(to 2)
ip,ip_dst=203.0.113.1 actions=dec_ttl,$(to 3)
ipv6,ipv6_dst=2001:db8:b::1 actions=dec_ttl,group:1
ip,ip_dst=203.0.113.2 actions=dec_ttl,group:1
# A uN, a uA, and another node's uSID.
ipv6,ipv6_dst=fcbb:bb00:1::/48 actions=$shift,resubmit(,0)
ipv6,ipv6_dst=fcbb:bb00:e001::/48 actions=$shift,dec_ttl,$(to 3)
ipv6,ipv6_dst=fcbb:bb00:2::/48 actions=dec_ttl,$(to 2)
FLOWS
  # Hop fields: four bits of the UDP source port, or of the flow label.
  for value in 1 2 3; do
    echo "udp6,ipv6_dst=2001:db8:c::1,udp_src=$((value << 10))/0x3c00 actions=dec_ttl,$(to $((value + 1)))"
    echo "udp6,ipv6_dst=2001:db8:c::2,ipv6_label=$((value << 8))/0xf00 actions=dec_ttl,$(to $((value + 1)))"
    echo "udp,ip_dst=203.0.113.3,udp_src=$((value << 10))/0x3c00 actions=dec_ttl,$(to $((value + 1)))"
  done | ofctl add-flows -
}

to() { echo "load:$1->reg0,resubmit(,1)"; }

# PORT DSCP. There is no queue: a rule treats the class as if its queue were full.
hold() {
  local trimmed=9 actions=drop
  [ "$1" != "$LAST_HOP_PORT" ] || trimmed=11
  [[ $2 != 2[68] ]] || actions="set_field:$trimmed->ip_dscp,output(port=$1,max_len=$TRIM_SIZE)"
  ofctl add-flows - <<FLOWS
table=2,priority=1,reg0=$1,ip,ip_dscp=$2 actions=$actions
table=2,priority=1,reg0=$1,ipv6,ip_dscp=$2 actions=$actions
FLOWS
}

release() {
  ofctl del-flows - <<FLOWS
table=2,reg0=$1,ip,ip_dscp=$2
table=2,reg0=$1,ipv6,ip_dscp=$2
FLOWS
}

main "$@"
