# A device profile for a NIC on real interfaces. docs/profiles.md describes every key.
format: 1
name: my-nic
attachment: interfaces

# The file that `mrc agent --bundle` writes, or an agent of your own (docs/device-protocol.md).
agent: [ssh, root@DEVICE-HOST, ./mrc-agent, --libmrc, libmrc.so]

# The tester's interface for each of the device's ports.
ports:
  - number: 1
    interface: TESTER-INTERFACE
    # vlan: 100
    # device_mac: 02:00:00:00:00:02     # found by ARP or neighbour discovery if left out
    # next_hop_mac: 02:00:00:00:00:fe   # where a router lies between
    # device: {ipv4: 192.0.2.18}        # where each port has its own subnet
    # tester: {ipv4: 192.0.2.17}
# uncabled_ports: [2, 3, 4]

# One IP version is enough. The tester answers for its own addresses: give them to no interface.
device: {ipv4: 192.0.2.2, ipv6: "2001:db8::2"}
tester: {ipv4: 192.0.2.1, ipv6: "2001:db8::1"}

# srv6:
#   device_sid: "fcbb:bb00:2::"    # the outer destination of a request as it arrives
#   return_path: "fcbb:bb00:1::"   # the uSID container that the device sends back on

# timing: {settle_ms: 50, reply_timeout_ms: 1000}
