# Sourced by each switch's script, which defines `build`, `configure`, `hold` and `release`.
#
#   SCRIPT run COMMAND...     build the switch in a new network namespace, run COMMAND there, remove it all
#   SCRIPT FUNCTION ARG...    from within COMMAND, call one of the script's functions
#
# `configure` applies the settings at the top of the script, and may be called again with others.

PATH=$PATH:/usr/sbin:/sbin
PORTS="1 2 3 4" # the tester's interface on port N is tN, and the switch's MAC there is 02:00:00:00:02:0N
DIR=${MRC_SWITCH_DIR:-}

main() {
  if [ "${1:-}" = run ] && [ $# -gt 1 ]; then
    shift
    # A user namespace is not enough: nftables may not rewrite packets in one.
    [ "$(id -u)" -eq 0 ] || { echo "$0 must be run as root" >&2 && exit 2; }
    MRC_SWITCH_DIR=$(mktemp -u) exec unshare --net "$0" within "$@"
  elif [ -z "$DIR" ] || [ $# -eq 0 ]; then
    echo "usage: $0 run COMMAND..." >&2
    exit 2
  fi
  "$@"
}

within() {
  mkdir -m 700 "$DIR"
  trap remove EXIT
  set_net ipv6/conf/default/disable_ipv6 1 # the tester's interfaces send nothing of their own
  build >&2
  configure >&2
  local status=0
  (echo $BASHPID >"$DIR/command" && exec setpriv --pdeathsig TERM "$@") || status=$?
  rm "$DIR/command"
  return $status
}

# If a signal ends this script, the command goes first, while it still has a switch to release.
remove() {
  local command
  set +e
  if read -r command <"$DIR/command"; then kill "$command" && wait "$command"; fi
  kill $(jobs -p)
  wait
  rm -r "$DIR"
} 2>/dev/null

# It ends with this script, even a killed one. Ctrl-C does not reach it, so `mrc` can still release a queue.
daemon() { setpriv --pdeathsig TERM setsid "$@" & }

need() {
  local program
  for program; do
    command -v "$program" >/dev/null || { echo "$program is not installed" >&2 && exit 2; }
  done
}

set_net() { echo "$2" >"/proc/sys/net/$1"; }
