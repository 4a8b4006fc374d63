format: 1
description: Four endpoints, with 256 uSID paths each, in the fabric for 131,072 NICs of 800 Gb/s.
topology: {planes: 8, switch_ports: 512}
endpoints: 4
routing: srv6
qp: {evs: 256}
traffic: {pattern: permutation, kib: 8192, message_kib: 1024}
