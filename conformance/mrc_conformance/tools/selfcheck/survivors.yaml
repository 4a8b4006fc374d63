# Why each mutant of the reference survives. The labels were given by a language model.
#
#   equivalent  nothing outside the device can tell it from the reference
#   lawful      it behaves otherwise, and MRC allows that
#   hole        it is wrong, and the suite does not notice
#
# Each mutant is listed with the code that it puts in, so that a label lapses when that code changes.

- label: hole
  reason: "It sends on a disabled port, or crashes on a stale SACK, and only some seeds show that."
  mutants:
    paths.selection:Selector.choose:2: "path.ev.port not in free"
    policy.loss_detection:LossDetector.on_sack:6: "board.cack <= number < board.highest_arrived"

- label: hole
  reason: "A delayed reply leaves when the tester next moves the clock, which is in time for the rules."
  mutants:
    responder:Responder.deadlines:1: "self.qp.state is not READY"

- label: hole
  reason: "No case loses packets while quick adapt disregards marks."
  mutants:
    sending.nscc:Nscc.on_loss:2: "self.bytes_ignored -= size"

- label: hole
  reason: "No NACK or SACK names the next PSN that is yet to be sent. MRC does not say what to do with one."
  mutants:
    sending.requestor:Requestor.on_nack:4: "self.acked < number <= self.queue.sent"
    sending.requestor:Requestor.on_sack:1: "cack > self.queue.sent"

- label: hole
  reason: "Too few QPs exist at once for two random QPNs to be the same."
  mutants:
    endpoint:Endpoint.has_qp:1: "qpn in self._unconnected and qpn in self._connections"

- label: hole
  reason: >-
    The default of fi moves the measured window by less than the tolerance, and those of eta and fi_scale are
    not judged.
  mutants:
    sending.nscc:Parameters.of:13: "5 * scale // mtu"
    sending.nscc:Parameters.of:15: "6"
    sending.nscc:Parameters.of:17: "0.15 * scale // mtu"
    sending.nscc:Parameters.of:18: "0.15 // scale"
    sending.nscc:Parameters.of:20: "0.25 // scale"

- label: hole
  reason: >-
    It applies growth sooner or one packet later than NSCC's default threshold, and the tolerance hides that.
  mutants:
    sending.nscc:Nscc.adjust:5: "8 // parameters.mtu"
    sending.nscc:Nscc.adjust:6: "9"

- label: hole
  reason: "No case shows which congestion control a QP runs when it has no CC profile."
  mutants:
    controller:Controller.cc_profile:1: "Capability.NSCC not in self._config.capabilities"

- label: hole
  reason: >-
    It refuses to place a region although it declares the hook, and the case is then only not exercised.
  mutants:
    memory:Memory.register:7: "address + length >= 1 << 64"
    memory:Memory.register:9: "1 >> 64"

- label: hole
  reason: "No device has a service time as long as the timestamp's range of 8.39 ms."
  mutants:
    pipeline:Received.reflected_timestamp:6: "TIMESTAMP_MODULUS + 1"
    pipeline:Received.reflected_timestamp:7: "2"

- label: hole
  reason: "Nothing is sent to a disabled port, which the device protocol says receives nothing."
  mutants:
    framing:Framer.parse:1: "port not in config.links and port in config.disabled_ports"

- label: hole
  reason: "No case has a packet that only a later bitmap can report once two SACKs are merged."
  mutants:
    acknowledging:SackPolicy.schedule:2: "self.deadline is None"

- label: hole
  reason: >-
    An EV that stops being GOOD while it waits for a busy port is used once more, which is within the rules'
    allowance.
  mutants:
    paths.selection:Selector.choose:4: "self.state(path) is not EvState.GOOD"

- label: equivalent
  reason: "The values that it tells apart never occur, or lead to the same result."
  mutants:
    acknowledging:AckPolicy.on_duplicate:1: "self.window.distance(bth.psn) > 0"
    acknowledging:AckPolicy.on_duplicate:2: "1"
    acknowledging:SackPolicy.gap_has_filled:4: "self.window.distance(self.awaited_psn) > 0"
    acknowledging:SackPolicy.gap_has_filled:5: "1"
    acknowledging:SackPolicy.leave_to_a_bitmap:1: "self.window.distance(packet.bth.psn) > 0"
    acknowledging:SackPolicy.leave_to_a_bitmap:2: "1"
    acknowledging:SackPolicy.leave_to_a_bitmap:4: "psn.diff(packet.bth.psn, self.lowest_unsacked) <= 0"
    acknowledging:SackPolicy.leave_to_a_bitmap:5: "1"
    acknowledging:SackPolicy.next_base:1: "psn.diff(psn.add(base, psn.BITMAP_BITS), window.max_rcv_psn) > 0"
    acknowledging:SackPolicy.next_base:2: "1"
    acknowledging:Schedule.schedule:2: "now - self.delay_ns"
    framing:Framer.last_size:3: "1"
    paths.planes:Planes.mask:3: "port - 1 - self.first_port_bit"
    paths.profiles:Profile.evs:4: "3"
    paths.profiles:Profile.generate:2: "17"
    paths.selection:Selector.choose:7: "3"
    paths.selection:Selector.on_lost:1: "self.last_delivered.get(path, -1) <= serial"
    pipeline:earliest:5: "time <= soonest"
    policy.loss_detection:LossDetector.on_delivered:1: "flight.first_serial >= self.latest_serial"
    policy.loss_detection:LossDetector.on_hole:2: "flight.serial <= self.latest_serial"
    policy.loss_detection:LossDetector.on_sack:7: "board.cack < number <= board.highest_arrived"
    sending.builder:Builder.write:11: "2"
    sending.builder:Builder.write:12: "65"
    sending.in_flight:InFlight.on_counter:1: "advance >= 0"
    sending.nscc:Nscc.lower_base:1: "rtt <= self.base_rtt"
    sending.nscc:Nscc.on_nack:8: "False"
    sending.requestor:Requestor.on_ack:11: "self.acked <= number < self.queue.sent"
    sending.scoreboard:Scoreboard.advance:6: "min(self.highest_arrived, cack)"
    sending.scoreboard:Scoreboard.sacked_after:1: "number >= flight.number"
    switching.congestion:Marker.congested:2: "depth >= low"
    switching.congestion:Marker.congested:3: "depth >= self.random.uniform(low, high)"
    switching.congestion:Trimmer.kept:2: "1"
    switching.forwarding:Forwarder.member:1: "len(egress) >= 1"
    switching.queues:EgressPort.next_data_queue:3: "self._turns[-1].packets or self.is_ready(self._turns[-1])"
    switching.queues:EgressPort.offer:1: "self.free_at <= now"
    switching.switch:Switch.next_deadline:2: "(port := self.ports[number]).free_at <= soonest"
    window:Window.rcvd_bytes:4: "2"

- label: equivalent
  reason: "It changes a start value, a count or a result that nothing outside depends on."
  mutants:
    endpoint:Endpoint.__init__:1: "parts and Parts()"
    endpoint:Endpoint.__init__:2: "1"
    framing:_lowest_ipv6:3: "17"
    framing:_lowest_ipv6:4: "17"
    paths.selection:Selector.on_delivered:2: "2"
    paths.selection:Selector.on_lost:2: "2"
    policy.loss_detection:LossDetector.__init__:1: "2"
    policy.loss_detection:LossDetector.__init__:2: "1"
    policy.probing:Prober.__init__:2: "1"
    policy.probing:Prober.__init__:3: "1"
    policy.silence:Silence.__init__:1: "1"
    policy.silence:Silence.__init__:2: "1"
    policy.take_over:TakeOver.__init__:1: "1"
    sending.requestor:Requestor.activity:1: "not self.queue.incomplete and self.qp.state is not READY"
    sending.requestor:Requestor.activity:4: "self.queue.unsent and self.next_again()"
    sending.requestor:Requestor.await_transport_ack:8: "2"
    sending.requestor:Requestor.send_one:3: "False"
    sending.requestor:Requestor.send_one:7: "False"
    sending.scoreboard:Scoreboard.__init__:2: "2"
    sending.scoreboard:Scoreboard.__init__:3: "2"
    sending.scoreboard:Scoreboard.advance:4: "flight.number + _RECENT_PACKETS"
    switching.queues:EgressPort.__init__:1: "1"
    switching.queues:EgressPort.dequeue:1: "self.queued += 1"
    switching.queues:EgressPort.dequeue:2: "2"
    switching.queues:EgressPort.enqueue:1: "self.queued -= 1"
    switching.queues:EgressPort.enqueue:2: "2"
    switching.queues:EgressPort.offer:2: "False"
    switching.queues:EgressPort.offer:4: "True"
    switching.switch:Switch.__init__:1: "parts and SwitchParts()"
    switching.switch:Switch.next_deadline:1: "(port := self.ports[number]).free_at < soonest or port.busy"

- label: lawful
  reason: >-
    MRC does not say what becomes of a control call with invalid arguments, or how large a region may be
    (§10).
  mutants:
    endpoint:Endpoint._check:2: "not 1 <= attributes.mpr <= config.max_mpr and attributes.max_wimm > config.max_wimm"
    endpoint_ops:EndpointOps.order:3: "order.ev.port not in config.usable_ports and (not config.links.keys() >= set(order.reachable))"
    endpoint_ops:EndpointOps.order:7: "order.local_address not in config.addresses and len(order.peer_address) != len(order.local_address)"
    memory:Memory._view:1: "region is None and (not region.holds(address, length))"
    memory:Memory.register:2: "0 <= length <= MAX_REGION_SIZE"
    memory:Memory.register:3: "0 < length < MAX_REGION_SIZE"
    memory:Memory.register:8: "address - length"
    memory:Memory.register:10: "2"
    memory:Memory.register:11: "65"
    paths.profiles:Profile.check:1: "max(len(settings.evs), settings.count) >= self.config.max_evs"
    paths.profiles:Profile.check:2: "min(len(settings.evs), settings.count)"
    paths.profiles:Profile.set_state:2: "path.ev == ev"

- label: lawful
  reason: "A device need not let an EV be denied (§9.3.2.1)."
  mutants:
    paths.profiles:Profile.set_state:1: "any((path.ev != ev for path in self.paths))"

- label: lawful
  reason: "A device picks its own QPNs, profile ids, addresses and probe ids (§7.4.6, §10)."
  mutants:
    controller:Controller.__init__:1: "2"
    controller:Controller.__init__:2: "1"
    endpoint:Endpoint.new_qpn:1: "257"
    framing:_lowest_ipv6:1: "max((address for address in addresses if len(address) == 16), default=bytes(16))"
    memory:Memory.__init__:1: "139637976727552 - (random.getrandbits(20) << 12)"
    memory:Memory.__init__:2: "139637976727553"
    memory:Memory.__init__:3: "random.getrandbits(20) >> 12"
    memory:Memory.__init__:4: "21"
    memory:Memory.__init__:5: "13"
    memory:Memory.new_address:1: "self._next_address -= (length | 4095) + 4097"
    memory:Memory.new_address:2: "(length | 4095) - 4097"
    memory:Memory.new_address:3: "length & 4095"
    memory:Memory.new_address:4: "4096"
    memory:Memory.new_address:5: "4098"
    policy.probing:Prober.__init__:1: "1"
    policy.probing:Prober.next_id:1: "self.last_id - 1"
    policy.probing:Prober.next_id:2: "2"
    policy.probing:Prober.next_id:4: "2"
    policy.probing:Prober.next_id:5: "17"

- label: lawful
  reason: "The field is reserved or unused in this packet (§6.2.2.4, §7.4.6)."
  mutants:
    sending.builder:Builder.probe:5: "1"
    sending.send_queue:SendQueue.next_meth:1: "1"

- label: lawful
  reason: "Any data class may be used, and for a probe too (§7.5.3, §7.5.5.1 and reading R10)."
  mutants:
    sending.builder:Builder.data_dscp:1: "not not self.qp.attributes.peer_trim_nack"
    sending.builder:Builder.probe:6: "True"

- label: lawful
  reason: "When and where to probe is left to the device (§7.4.6, §9.3.1)."
  mutants:
    paths.selection:Selector.any_good:1: "path.ev.port in ports or self.state(path) is EvState.GOOD"
    paths.selection:Selector.any_good:2: "path.ev.port not in ports"
    paths.selection:Selector.any_good:3: "self.state(path) is not EvState.GOOD"
    policy.probing:Prober.put_off:1: "now + self.last_heard"
    policy.probing:Prober.put_off:2: "silence <= FIRST_INTERVAL_NS"
    policy.probing:Prober.put_off:3: "watch.interval * 9 * 8"
    policy.probing:Prober.put_off:4: "watch.interval // 9"
    policy.probing:Prober.put_off:5: "10"
    policy.probing:Prober.put_off:6: "9"
    policy.probing:Prober.put_off:8: "3"
    policy.probing:Prober.put_off:9: "max(longer, max(LONGEST_INTERVAL_NS, silence))"
    policy.probing:Prober.put_off:10: "min(LONGEST_INTERVAL_NS, silence)"
    policy.probing:Prober.put_off:13: "max(self.round_trip, _LONGEST_ROUND_TRIP_NS)"
    policy.probing:Prober.take_due:5: "now <= self.deadline"
    policy.probing:Prober.take_due:7: "now - FIRST_INTERVAL_NS"
    policy.probing:Prober.take_due:8: "watch.due < now"
    policy.probing:Prober.take_due:9: "max((watch.due for watch in self.watches.values()), default=None)"
    policy.silence:Silence.start:1: "_ROUND_TRIPS // round_trip"
    policy.silence:Silence.start:2: "1"
    policy.silence:Silence.start:3: "now - self._wait"
    policy.silence:Silence.take_due:3: "now <= self.deadline"
    policy.silence:Silence.take_due:5: "self._probes -= 1"
    policy.silence:Silence.take_due:6: "2"
    policy.silence:Silence.take_due:7: "self._probes <= _MOST_PROBES"
    policy.silence:Silence.take_due:8: "now - self._wait"
    policy.silence:Silence.take_due:9: "False"
    sending.requestor:Requestor.on_delivered:6: "not not self.board.flights"

- label: lawful
  reason: "How a loss or a bad path is found is left to the device (Table 6-10, §7.4.5, §9.3.1)."
  mutants:
    paths.selection:Selector.on_delivered:1: "min(serial, self.last_delivered.get(path, -1))"
    policy.loss_detection:LossDetector.on_sack:2: "cack - 1"
    policy.loss_detection:LossDetector.on_sack:3: "2"
    policy.loss_detection:LossDetector.on_sack:4: "base - psn.BITMAP_BITS"
    policy.loss_detection:LossDetector.round_trip:1: "min(self.latest_rtt, self.base_rtt)"
    sending.requestor:Requestor.on_delivered:1: "flight.path or flight.transmissions == 1"
    sending.requestor:Requestor.on_delivered:2: "flight.transmissions != 1"
    sending.requestor:Requestor.on_delivered:3: "2"

- label: lawful
  reason: >-
    The order of the rotation, the automatic EVs and the choice when no EV is GOOD are left to the device
    (§9.3.1, §9.4.1).
  mutants:
    paths.profiles:Profile.evs:3: "max(AUTOMATIC_EVS, self.config.max_evs)"
    paths.selection:Selector.choose:23: "state is not EvState.ASSUMED_BAD or fallback in self.bad"
    paths.selection:Selector.choose:24: "state is EvState.ASSUMED_BAD"
    paths.selection:Selector.choose:25: "fallback not in self.bad"
    paths.selection:Selector.next_in_turn:1: "self.turn != 0"
    paths.selection:Selector.next_in_turn:2: "1"
    paths.selection:Selector.next_in_turn:3: "self.turn - 1"
    paths.selection:Selector.next_in_turn:4: "2"

- label: lawful
  reason: "The path of a reply is left to the device (§7.5.2.1)."
  mutants:
    framing:Framer.__init__:1: "1"
    framing:Framer.reply_port:1: "request.port in config.disabled_ports or config.usable_ports"
    framing:Framer.reply_port:2: "request.port not in config.disabled_ports"
    framing:Framer.reply_port:3: "1"

- label: lawful
  reason: >-
    Only a requestor that goes idle has to ask for an acknowledgement (§7.5.2), and a retransmission draws a
    SACK anyway.
  mutants:
    sending.requestor:Requestor.wants_ack:2: "flight.transmissions >= 0"
    sending.requestor:Requestor.wants_ack:3: "1"
    sending.requestor:Requestor.wants_ack:6: "not self.has_room(2) and (not self.board.in_window(flight.number + 1))"
    sending.requestor:Requestor.wants_ack:7: "not not self.has_room(2)"
    sending.requestor:Requestor.wants_ack:8: "3"
    sending.requestor:Requestor.wants_ack:9: "not not self.board.in_window(flight.number + 1)"
    sending.requestor:Requestor.wants_ack:10: "flight.number - 1"
    sending.requestor:Requestor.wants_ack:11: "2"
    sending.requestor:Requestor.wants_ack:12: "False"
    sending.requestor:Requestor.wants_ack:15: "self.nscc.cwnd <= self.qp.config.sack_threshold"

- label: lawful
  reason: >-
    A responder may send a SACK sooner than it has to (§7.5.2), or for a very old duplicate (reading R15).
  mutants:
    acknowledging:SackPolicy.__init__:1: "1"
    acknowledging:SackPolicy.gap_has_filled:6: "True"
    acknowledging:SackPolicy.next_base:3: "1"
    acknowledging:SackPolicy.on_duplicate:1: "offset == psn.signed16(offset) or (self.gap_has_filled(write.packet) or self.asks_for_sack(write.packet))"
    acknowledging:SackPolicy.on_new:4: "self.trigger_count >= self.threshold"

- label: lawful
  reason: "Keeping to the peer's WriteIMM limit is left to software (§6.3.3)."
  mutants:
    sending.send_queue:SendQueue.complete_through:5: "2"
    sending.send_queue:SendQueue.next_message:3: "self.sent >= message.first"
    sending.send_queue:SendQueue.next_message:8: "self.immediates_in_flight > self.qp.attributes.peer_max_wimm"
    sending.send_queue:SendQueue.take_packet:4: "self.immediates_in_flight -= 1"

- label: lawful
  reason: "It sends less at once than it may (§7.4.4), or serves its QPs in another order (§8.3)."
  mutants:
    sending.scheduler:Scheduler.review:1: "sender not in self._listed or sender.activity is Activity.READY"
    sending.scoreboard:Scoreboard.in_window:1: "number < self.cack + self.mpr * psn.MPR_UNIT"
    sending.send_queue:SendQueue.next_message:4: "not not self.is_readable(message)"

- label: lawful
  reason: "A SACK that does not advance cack_psn need not be obeyed, but nothing forbids it (§7.5.4)."
  mutants:
    sending.scoreboard:Scoreboard.on_mpr:4: "cack >= self.highest_sack_cack"
    sending.scoreboard:Scoreboard.on_mpr:5: "min(self.highest_sack_cack, cack)"

- label: lawful
  reason: "A responder sets its MPR, its penalty and restore_cwnd as it likes (§7.5.1, §7.5.4)."
  mutants:
    feedback:Feedback.__init__:2: "1"
    feedback:Feedback.__init__:3: "True"
    feedback:Feedback.cc_state:1: "self.flow_control or self.restore_cwnd"
    responder:Responder.resize_window:1: "max(mpr, self.qp.config.max_mpr)"

- label: lawful
  reason: "It takes another option of reading R14, R17, R19, R30, R31 or R34."
  mutants:
    paths.planes:Planes.mask:2: "2"
    responder:Responder.on_trimmed:1: "Capability.TRIM_NACK not in config.capabilities and packet.bth.opcode not in WRITE_OPCODES"
    sending.requestor:Requestor.on_ack:5: "self.acked < failing < self.queue.sent"
    sending.requestor:Requestor.on_ack:8: "min(failing, oldest)"
    sending.requestor:Requestor.on_nak:3: "2"
    sending.retry:Retry.exceeded:3: "retries >= limit"
    stash:Stash.has_room:1: "len(self.held) <= self.capacity"

- label: lawful
  reason: "The timer stays within one to four times its nominal value (reading R17)."
  mutants:
    sending.retry:Deadlines.take_due:3: "time >= now"
    sending.retry:Retry.on_nack:3: "1"
    sending.retry:Retry.wait:3: "1"

- label: lawful
  reason: "A late NACK may still be obeyed (§7.4.4)."
  mutants:
    sending.requestor:Requestor.on_nack:3: "self.acked <= number < self.queue.sent"
    sending.requestor:Requestor.on_nack:9: "2"

- label: lawful
  reason: >-
    It refuses a First or Last packet that claims to be its whole message, which no requestor sends (Table
    6-14).
  mutants:
    validation:Validator.length_fits_dmalen:3: "size < dmalen"

- label: lawful
  reason: >-
    MRC does not fix a device's latency. Without service time it may mask that as it likes (§7.5.5.8).
  mutants:
    acknowledging:Schedule.take_due:3: "now <= self.deadline"
    pipeline:Pipeline.pop:2: "self._waiting[0][0] < now"
    pipeline:Pipeline.pop:4: "1"
    pipeline:Pipeline.push:1: "received.time - self.delay(received)"
    pipeline:Received.reflected_timestamp:3: "1"

- label: lawful
  reason: >-
    It moves a window, a count or a time of NSCC's by less than a packet or a timestamp's unit, and rounding
    is left open (§8.2).
  mutants:
    sending.in_flight:InFlight.__init__:2: "1"
    sending.in_flight:InFlight.__init__:3: "1"
    sending.in_flight:InFlight.__init__:4: "1"
    sending.in_flight:InFlight.__init__:5: "1"
    sending.in_flight:InFlight.__init__:6: "1"
    sending.in_flight:InFlight.on_counter:2: "1"
    sending.in_flight:InFlight.on_counter:6: "self.distinct + RCVD_BYTES_UNIT + 1"
    sending.in_flight:InFlight.on_counter:7: "self.distinct - RCVD_BYTES_UNIT"
    sending.in_flight:InFlight.on_counter:8: "2"
    sending.nscc:Nscc.__init__:1: "1"
    sending.nscc:Nscc.__init__:2: "1"
    sending.nscc:Nscc.__init__:4: "1"
    sending.nscc:Nscc.__init__:6: "1"
    sending.nscc:Nscc.adjust:1: "now - self.adjusted_at > parameters.base_rtt"
    sending.nscc:Nscc.adjust:4: "self.bytes_since_adjustment >= 8 * parameters.mtu"
    sending.nscc:Nscc.adjust:10: "1"
    sending.nscc:Nscc.adjust:11: "1"
    sending.nscc:Nscc.apply_penalty:6: "129"
    sending.nscc:Nscc.apply_penalty:8: "1"
    sending.nscc:Nscc.multiplicative_decrease:2: "1"
    sending.nscc:Nscc.multiplicative_decrease:5: "excess >= 0"
    sending.nscc:Nscc.multiplicative_decrease:6: "1"
    sending.nscc:Nscc.multiplicative_decrease:7: "now - self.decreased_at >= self.base_rtt"
    sending.nscc:Nscc.on_sack:7: "1"
    sending.nscc:Nscc.on_sack:8: "delay > parameters.target_delay"
    sending.nscc:Nscc.on_sack:10: "delay >= parameters.target_delay"
    sending.nscc:Nscc.on_sack:13: "delay >= parameters.qa_threshold"
    sending.nscc:Nscc.proportional_increase:1: "delay <= _ABOUT_ZERO"
    sending.nscc:Nscc.proportional_increase:4: "self.unqueued_bytes >= self.cwnd"
    sending.nscc:Nscc.proportional_increase:5: "1"
    sending.nscc:Nscc.quick_adapt:4: "self.bytes_ignored <= self.bytes_to_ignore"
    sending.nscc:Nscc.quick_adapt:9: "now > self.interval_ends"
    sending.nscc:Nscc.quick_adapt:10: "self.achieved <= self.max_cwnd // 2 ** QA_GATE"
    sending.nscc:Nscc.quick_adapt:16: "1"
    sending.nscc:Nscc.quick_adapt:19: "1"
    sending.nscc:Nscc.quick_adapt:22: "1"
    sending.nscc:Nscc.quick_adapt:23: "1"
    sending.round_trip:RoundTrip.sample:8: "sample > 0"
    sending.round_trip:RoundTrip.sample:9: "1"
    sending.round_trip:RoundTrip.service_time:2: "1"

- label: lawful
  reason: "It keeps to the letter of §8.3.1, §8.4 or §8.5 where the reference adds something of its own."
  mutants:
    sending.in_flight:InFlight.on_delivered:1: "self.acknowledged -= flight.size"
    sending.nscc:Nscc.on_nack:3: "not not trimmed"
    sending.requestor:Requestor.has_room:5: "packets // self.nscc.parameters.mtu"
    sending.requestor:Requestor.on_sack:12: "trigger.size >= self.qp.attributes.pmtu"

- label: lawful
  reason: >-
    The filter for the average delay is left open, and the penalty's cut stays between those of §7.5.1 and
    Ultra Ethernet.
  mutants:
    sending.nscc:Nscc.apply_penalty:3: "max(self.cwnd, in_flight)"
    sending.nscc:Nscc.apply_penalty:5: "signals.penalty // signals.delivered"
    sending.nscc:Nscc.on_sack:12: "5"

- label: lawful
  reason: >-
    MRC does not fix a switch's hash, speed, queues, buffer size or ramp of marks (§7.5.5.1, §9.3.1, §9.3.3).
  mutants:
    switching.congestion:Marker.congested:1: "depth > low or depth > self.random.uniform(low, high)"
    switching.forwarding:Forwarder.__init__:1: "9"
    switching.forwarding:Forwarder.flow:5: "4"
    switching.forwarding:Forwarder.hashed:1: "9"
    switching.forwarding:Forwarder.member:2: "2"
    switching.queues:EgressPort.admits:1: "queue.depth + self.size(packet) < queue.limit"
    switching.queues:EgressPort.next_data_queue:2: "2"
    switching.queues:EgressPort.next_queue:1: "self.high.packets or self.is_ready(self.high)"
    switching.queues:EgressPort.queue_for:2: "self.data.get(dscp) and self.data[self.dscps.no_trim]"
    switching.queues:EgressPort.transmit:2: "self.free_at < now"
    switching.queues:EgressPort.transmit:4: "(len(frame) + FRAMING_BYTES) // 8"
    switching.queues:EgressPort.transmit:5: "len(frame) - FRAMING_BYTES"
    switching.queues:EgressPort.transmit:6: "9"
    switching.queues:link_header_size:2: "1"
    switching.switch:Switch.__init__:3: "config.limit_bytes is not None"
    switching.switch:Switch.transmit:1: "(port := self.ports[number]).free_at < now"

- label: lawful
  reason: "MRC says nothing of a frame with a broken IP header, or with a DSCP that is not one of Table 7-7."
  mutants:
    switching.congestion:Trimmer.may_trim:1: "dscp in (dscps.trimmable, dscps.retransmit) or dscp not in (dscps.no_trim, dscps.control)"
    switching.forwarding:Forwarder.accepts:1: "not packet.missing or packet.checksum_ok"

- label: lawful
  reason: "MRC does not fix how long a frame keeps a port busy, or what a QP does meanwhile (§9.3.2)."
  mutants:
    paths.planes:Planes.duration:1: "8 // (size + FRAMING_BYTES)"
    paths.planes:Planes.duration:2: "9"
    paths.planes:Planes.duration:3: "size - FRAMING_BYTES"
    paths.planes:Planes.duration:4: "1"
    paths.planes:Planes.free:1: "time >= now"
    paths.planes:Planes.next_free:1: "time >= now"
    paths.planes:Planes.occupy:1: "max(self.busy_until.get(port, 0), now) - self.duration(size)"
    paths.planes:Planes.occupy:2: "min(self.busy_until.get(port, 0), now)"
    paths.planes:Planes.occupy:3: "1"
    paths.selection:Selector.choose:12: "state is not EvState.ASSUMED_BAD or path is not avoid"
    paths.selection:Selector.choose:16: "state is not EvState.GOOD"
    paths.selection:Selector.choose:20: "state is not EvState.SKIP"

- label: lawful
  reason: "How fast other EVs take over from a bad one is left to the device (§9.3.1)."
  mutants:
    policy.take_over:TakeOver.deadline:1: "max(self.paused_until.values())"
    policy.take_over:TakeOver.on_sent:1: "self._packets -= 1"
    policy.take_over:TakeOver.on_sent:2: "2"
    policy.take_over:TakeOver.on_sent:3: "self._ends_at.get(port, 0) + self._packets"
    policy.take_over:TakeOver.on_sent:4: "1"
    policy.take_over:TakeOver.on_sent:5: "duration == 0 and packets_left <= 0"
    policy.take_over:TakeOver.on_sent:6: "duration != 0"
    policy.take_over:TakeOver.on_sent:7: "1"
    policy.take_over:TakeOver.on_sent:8: "packets_left < 0"
    policy.take_over:TakeOver.on_sent:9: "1"
    policy.take_over:TakeOver.on_sent:10: "path.ev.port != port"
    policy.take_over:TakeOver.on_sent:11: "bad_paths >= 0"
    policy.take_over:TakeOver.on_sent:12: "1"
    policy.take_over:TakeOver.on_sent:14: "self._paths[port] + bad_paths"
    policy.take_over:TakeOver.on_sent:15: "2"
    policy.take_over:TakeOver.on_sent:16: "packets_left / TAKE_OVER_PACKETS // bad_paths"
    policy.take_over:TakeOver.on_sent:17: "now - round(duration * (1 + idle_turns))"
    policy.take_over:TakeOver.on_sent:18: "duration // (1 + idle_turns)"
    policy.take_over:TakeOver.on_sent:19: "1 - idle_turns"
    policy.take_over:TakeOver.on_sent:20: "2"
    policy.take_over:TakeOver.resume:1: "time >= now"
    policy.take_over:TakeOver.start_again:1: "self._packets - TAKE_OVER_PACKETS"

- label: lawful
  reason: >-
    It does more than it declares, or refuses a CC profile with no algorithm, which MRC does not ask for
    (§10.2).
  mutants:
    config:Config.planes:2: "2"
    controller:Controller.create_cc_profile:2: "profile.algorithm != 'nscc'"
    endpoint:Endpoint._check:11: "5"

- label: lawful
  reason: "Only a packet with a UDP header has a structured EV (§9.1)."
  mutants:
    switching.forwarding:Forwarder.ev:1: "1"

- label: lawful
  reason: >-
    Without trimming, the delay that calls for quick adapt follows from the switches' drop threshold, which
    MRC does not fix (§8.2).
  mutants:
    sending.nscc:Parameters.of:22: "5"
