"""The variants that are lawful and depart from a SHOULD, or take a doubtful reading.

The self-check takes a warning under any other requirement for a mistake of the suite's.
"""

EXPECTED_WARNINGS = {
    "bad-evs-retried-by-time": ("MRC-9.3.1-10",),
    "coarse-clock": ("MRC-6.2.2.3-2",),
    "duplicates-counted": ("MRC-7.5.5.4-2",),
    "duplicates-placed-again": ("MRC-6.3.1-5",),
    "looks-one-usid-ahead": ("MRC-9.3.5-3",),
    "migration-bit-in-endpoint-responses": ("MRC-7.5.5.3-1",),
    "no-ev-probe": ("MRC-7.4.7-1",),
    "no-immediates": ("MRC-11.1-1",),
    "one-shared-buffer": ("MRC-7.5.3-12", "MRC-7.5.5.1-4"),
    "own-timestamp-units": ("MRC-7.5.5.8-2",),
    # On a single busy port, its deferred EVs keep a SKIP one from ever having its turn.
    "paced": ("MRC-9.3.1-5",),
    "probes-on-timeout": ("MRC-7.4.1-1",),
    "probes-without-ids": ("MRC-7.5.5-2", "MRC-7.5.5.7-1"),
    "resource-nacks-left-to-the-timer": ("MRC-7.4.4-3", "MRC-7.4.4-6", "MRC-8.5-1"),
    "roce-default-port": ("MRC-7.5.5.2-1",),
    "send-window-one-more": ("MRC-7.4.4-11",),
    "short-eeth": ("MRC-7.5.6.2-1",),
    "smallest-limits": ("MRC-11.1-1",),
    "stale-ip-length": ("MRC-7.5.3-15",),
    "stale-length-dropped": ("MRC-7.5.3-3",),
    "static-mpr-in-sacks": ("MRC-7.5.4-1",),
    "trim-leaves-ip-length": ("MRC-7.5.3-15",),
    "window-as-in-table-7-4": ("MRC-7.4.4-11",),
}
