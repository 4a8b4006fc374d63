format: 1
description: Sixteen endpoints send to one.
topology: {planes: 4, leaves: 5, spines: 4, nics_per_leaf: 4}
endpoints: 17
traffic: {pattern: incast, kib: 2048}
