"""A conformant MRC endpoint and switch, written to be read beside the specification.

It does no I/O and reads no clock. The caller gives an `Endpoint` frames (`receive`) and the time (`transmit`,
which returns the frames to send), and calls again at `next_deadline`.

One write, from post to completion
----------------------------------

1. Post. `SendQueue.post` (sending/send_queue.py) cuts the work request into packets of one PMTU.
2. Send. The `Scheduler` gives the QP a turn, and `Requestor.send_one` (sending/requestor.py) sends a packet
   if both the PSN window and the congestion window have room. The `Selector` (paths/selection.py) picks an
   entropy value (EV), which decides the packet's path. The `Scoreboard` remembers the packet as a `Flight`,
   and `Retry` starts its timer.
3. Cross the fabric. Packets of one write take different paths, so they arrive in any order. A switch with a
   long queue marks a packet with ECN. With a full queue it trims the packet, which means that it cuts off the
   payload and forwards the headers at high priority (switching/queues.py).
4. Receive. `Responder.on_write` (responder.py) puts the payload in memory at once, since every packet carries
   its own address. The `Window` (window.py) records the PSN.
5. Report. A SACK tells the requestor which PSNs have arrived, and whether the path was congested. A trimmed
   packet draws a NACK instead. acknowledging.py says when a SACK is due, and feedback.py builds both.
6. Recover. `Requestor.queue_again` puts a packet in line to be sent again, after a NACK (`on_nack`), a hole
   in the SACKs, or a timeout (both `on_lost`). Step 2 sends it before any new packet, with BTH.rtx set.
7. Complete. Once the last packet and all before it have arrived, the responder sends a transport ACK. Only
   that completes the work request, in `Requestor.on_ack`.

A reliability NACK and a transport NAK are different things. A NACK asks for one packet again, unless its
reason is UNEXP_EVENT, which is fatal. A NAK is an ACK packet with an error syndrome, and is always fatal.

The QP's states are in queue_pair.py, and an EV's are in paths/selection.py.

What MRC requires, and what we chose
------------------------------------

An id such as MRC-7.4.4-3 marks the code that meets that requirement, and `mrc requirements ID` prints it.
"Reading R5" names a place where the specification can be read in more than one way (docs/errata.md).

MRC leaves much to the implementation. Our algorithms for that are in policy/, and smaller choices are marked
"Our choice". A device may do any of these differently, and the suite never compares a device with them.

Each class in parts.py can be replaced by a subclass. That is how the suite builds its seeded faults and
lawful variants, and why some methods are only a line long.
"""
