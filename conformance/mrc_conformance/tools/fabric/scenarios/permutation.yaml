format: 1
description: Each of 32 endpoints sends to one other, over four planes of SRv6.
topology: {planes: 4, leaves: 4, spines: 8, nics_per_leaf: 8}
endpoints: 32
routing: srv6
traffic: {pattern: permutation, kib: 2048}
