"""Our algorithms for what MRC leaves to the implementation. None of this is required of a device.

MRC requires                                          We chose
recovery that is faster than the timer (MRC-6.2.3-2)  loss_detection.py: a time limit once a SACK shows a hole
nothing, when SACKs stop coming                       silence.py: ask with a reliability probe
probes of an ASSUMED_BAD EV (MRC-9.3.1-10, a SHOULD)  probing.py: at intervals that grow
nothing, about the load on the EVs that are left      take_over.py: raise it gradually
"""
