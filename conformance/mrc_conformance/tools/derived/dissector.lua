-- Copy it to Wireshark's personal Lua plugins folder, or: tshark -X lua_script:mrc.lua -r CAPTURE
-- Part of mrc-conformance; MIT licensed.
--
-- The tables come from mrc_spec. A field's `start` and `width` are in bits; all other offsets are in bytes,
-- from 0. The code keeps to what Lua 5.2 and 5.4 share.

--[[ generated tables ]]

local MOST_RUNS_IN_INFO = 6
local BAD, GOOD, UNCHECKED = 0, 1, 2 -- as in Wireshark's own checksum fields
local LSB_FIRST, MSB_FIRST = 0, 1

---- Fields and preferences ----

local mrc = Proto("mrc", "Multipath Reliable Connection")

mrc.prefs.bit_order = Pref.enum("SACK bitmap order", LSB_FIRST,
    "Which end of the bitmap stands for its first PSN (reading R5)",
    { { 1, "lsb_first", LSB_FIRST }, { 2, "msb_first", MSB_FIRST } }, false)
mrc.prefs.check_icrc = Pref.bool("Check the iCRC", true, "Turn this off to read large captures faster")
mrc.prefs.trimmed_dscps = Pref.string("DSCPs of trimmed frames", "",
    "In decimal, such as 9,11. With none, a request that is shorter than its UDP length counts as trimmed.")

local shown = {
    received = ProtoField.uint32("mrc.seth.received_psn", "Received PSN"),
    missing = ProtoField.uint32("mrc.seth.missing_psn", "Missing PSN"),
    base = ProtoField.uint32("mrc.seth.base_psn", "Bitmap's first PSN"),
    trigger = ProtoField.uint32("mrc.seth.trigger_psn", "Triggering PSN"),
    probe_id = ProtoField.uint32("mrc.seth.probe_id", "Answered probe", base.HEX),
    missing_bytes = ProtoField.uint32("mrc.eeth.missing_bytes", "Missing bytes"),
    payload = ProtoField.bytes("mrc.payload", "Payload"),
    payload_length = ProtoField.uint32("mrc.payload_length", "Payload length"),
    padding = ProtoField.bytes("mrc.padding", "Pad"),
    icrc = ProtoField.uint32("mrc.icrc", "iCRC", base.HEX),
    icrc_status = ProtoField.uint8("mrc.icrc.status", "iCRC status", base.DEC,
        { [BAD] = "Bad", [GOOD] = "Good", [UNCHECKED] = "Unchecked" }),
}

local function problem(name, text, group, severity)
    return ProtoExpert.new("mrc." .. name, text, expert.group[group], expert.severity[severity])
end

local notes = {
    trimmed = problem("trimmed", "Trimmed by a switch", "SEQUENCE", "NOTE"),
    cut = problem("cut", "The capture holds only part of this packet", "UNDECODED", "NOTE"),
    borrowed_length = problem("borrowed_length", "The UDP length is the request's (reading R7)",
        "PROTOCOL", "CHAT"),
    short_eeth = problem("short_eeth", "The EETH is shorter than inferred (reading R24)", "PROTOCOL", "WARN"),
    unknown_opcode = problem("unknown_opcode", "MRC defines no such opcode", "PROTOCOL", "WARN"),
    bad_icrc = problem("bad_icrc", "Bad iCRC", "CHECKSUM", "ERROR"),
    malformed = problem("malformed", "Malformed", "MALFORMED", "ERROR"),
}

local layouts = {}
do
    local fields, experts = {}, {}
    for _, header in ipairs(HEADERS) do
        local prefix = "mrc." .. header.name
        layouts[header.name] = header
        header.item = ProtoField.none(prefix, header.title)
        fields[#fields + 1] = header.item
        if next(header.reserved_bits) then
            header.reserved_item = ProtoField.bytes(prefix .. ".reserved", "Reserved bits that are set")
            fields[#fields + 1] = header.reserved_item
        end
        header.by_name = {}
        for _, field in ipairs(header.fields) do
            local name = prefix .. "." .. field.name
            header.by_name[field.name] = field
            field.offset = math.floor(field.start / 8)
            field.size = math.ceil((field.start + field.width) / 8) - field.offset
            if field.kind == "bytes" then
                field.item = ProtoField.bytes(name, field.name)
            else
                local radix = field.hex and base.HEX or base.DEC
                field.item = ProtoField[field.kind](name, field.name, radix, field.names, field.mask or 0)
            end
            fields[#fields + 1] = field.item
        end
    end
    for _, field in pairs(shown) do fields[#fields + 1] = field end
    for _, note in pairs(notes) do experts[#experts + 1] = note end
    mrc.fields, mrc.experts = fields, experts
end

---- Bits ----

-- A field's bits as an unsigned number, in the header at `offset` of a string. Exact up to 32 bits.
local function bits_of(bytes, offset, field)
    local stop = field.start + field.width
    local number = 0
    for index = math.floor(field.start / 8), math.ceil(stop / 8) - 1 do
        number = number * 256.0 + bytes:byte(offset + index + 1)
    end
    return math.floor(math.floor(number / 2 ^ (-stop % 8)) % 2 ^ field.width)
end

local function value_of(bytes, offset, field)
    local number = bits_of(bytes, offset, field)
    if field.signed and number >= 2 ^ (field.width - 1) then return math.floor(number - 2 ^ field.width) end
    return number
end

local function within(bounds, number)
    return bounds.first <= number and number <= bounds.last
end

local band, bor, bxor, rshift = bit.band, bit.bor, bit.bxor, bit.rshift
local CRC_STEPS = {}
for byte = 0, 255 do
    local crc = byte
    for _ = 1, 8 do crc = bxor(rshift(crc, 1), band(crc, 1) * 0xEDB88320) end
    CRC_STEPS[byte] = crc
end

-- The iCRC of the bytes from `start` up to `stop`, as the number that its bytes spell on the wire.
local function icrc_of(bytes, start, stop, variant_bits)
    local crc = bit.bnot(0)
    for _ = 1, 8 do crc = bxor(rshift(crc, 8), CRC_STEPS[band(bxor(crc, 0xFF), 0xFF)]) end
    for offset = start, stop - 1 do
        local byte, variant = bytes:byte(offset + 1), variant_bits[offset - start]
        if variant then byte = bor(byte, variant) end
        crc = bxor(rshift(crc, 8), CRC_STEPS[band(bxor(crc, byte), 0xFF)])
    end
    return math.floor(bit.bswap(bit.bnot(crc)) % 2 ^ 32)
end

---- Finding the packet ----

-- UDP hands over only as much as its length says, and neither a trim NACK's nor a trimmed request's is true.
-- So the packet is read from the frame itself, and these say where its IP and UDP headers lie.
local ip_lengths = { [4] = Field.new("ip.len"), [6] = Field.new("ipv6.plen") }
local udp_lengths = Field.new("udp.length")

-- The innermost IP header, if UDP follows it at once, and the SRv6 header around that, if any.
local function ip_headers(frame, bytes, udp_start)
    local found = {}
    for version, lengths in pairs(ip_lengths) do
        local layout = IP[version]
        for _, length in ipairs({ lengths() }) do
            local start = length.offset - math.floor(layout.length.start / 8)
            if start >= 0 and start + layout.size <= udp_start and length.source == frame then
                local stop = start + layout.uncounted + length.value
                found[#found + 1] = { layout = layout, start = start, stop = stop }
            end
        end
    end
    table.sort(found, function(one, other) return one.start > other.start end)
    local inner, outer = found[1], found[2]
    if not inner or inner.start + inner.layout.size ~= udp_start then return nil end
    local next_header = outer and outer.layout.next_header
    return inner, next_header and TUNNEL_PROTOCOLS[bits_of(bytes, outer.start, next_header)] and outer or nil
end

-- `stop` is where the packet ended on the wire, and `claimed_stop` where UDP says that it ends.
local function locate(frame, start, udp_length, pinfo)
    local bytes = frame:raw()
    local packet = { frame = frame, bytes = bytes, start = start, stop = frame:reported_len(), flags = {} }
    packet.claimed_stop = udp_length and start - UDP_SIZE + udp_length or packet.stop
    local inner, outer = ip_headers(frame, bytes, start - UDP_SIZE)
    if inner then
        local outermost = outer or inner
        packet.ip = inner
        packet.dscp = bits_of(bytes, outermost.start, outermost.layout.dscp)
        packet.ecn = bits_of(bytes, outermost.start, outermost.layout.ecn)
        -- An ICMP error quotes only the start of a packet.
        packet.stop = math.min(inner.stop, outermost.stop, pinfo.in_error_pkt and inner.stop or packet.stop)
        packet.wrong_ip_length = packet.stop ~= inner.stop or packet.stop ~= outermost.stop
    else
        packet.stop = pinfo.in_error_pkt and packet.claimed_stop or math.min(packet.stop, packet.claimed_stop)
    end
    return packet
end

local function is_trimmed(packet, opcode)
    local dscps = mrc.prefs.trimmed_dscps
    if not (packet.dscp and dscps:find("%d")) then
        return opcode.trimmable and packet.stop < packet.claimed_stop
    end
    for dscp in dscps:gmatch("%d+") do
        if tonumber(dscp) == packet.dscp then return true end
    end
    return false
end

---- The tree ----

local function flag(packet, text)
    packet.flags[#packet.flags + 1] = text
end

local function malformed(packet, tree, cause)
    tree:add_proto_expert_info(notes.malformed, "Malformed: " .. cause)
    if not packet.malformed then flag(packet, "malformed") end
    packet.malformed = true
end

local function add_field(tree, packet, offset, field)
    local range = packet.frame(offset + field.offset, field.size)
    if field.mask or field.kind == "bytes" or field.width == field.size * 8 then
        return tree:add(field.item, range)
    elseif field.width <= 32 then
        return tree:add(field.item, range, value_of(packet.bytes, offset, field))
    end
    local number, spare = range:bitfield(field.start % 8, field.width), 64 - field.width
    return tree:add(field.item, range, field.signed and Int64(number):lshift(spare):arshift(spare) or number)
end

local function add_reserved_bits(tree, packet, offset, size, layout)
    local hex, any = {}, false
    for index = 0, size - 1 do
        local set = band(packet.bytes:byte(offset + index + 1), layout.reserved_bits[index] or 0)
        hex[index + 1], any = ("%02x"):format(set), any or set ~= 0
    end
    if any then
        tree:add(layout.reserved_item, packet.frame(offset, size), ByteArray.new(table.concat(hex)):raw())
    end
end

-- Shows the fields that lie before `stop`. Returns their values, and the header's place in `at`.
local function add_header(tree, packet, layout, offset, stop)
    local size = math.min(layout.size, stop - offset, #packet.bytes - offset)
    if size <= 0 then return nil end
    local subtree = tree:add(layout.item, packet.frame(offset, size))
    local header = { at = { offset = offset, tree = subtree, items = {} } }
    if size < layout.size then subtree:append_text((", %d of %d bytes"):format(size, layout.size)) end
    for _, field in ipairs(layout.fields) do
        if field.offset + field.size <= size then
            header.at.items[field.name] = add_field(subtree, packet, offset, field)
            header[field.name] = value_of(packet.bytes, offset, field)
        end
    end
    add_reserved_bits(subtree, packet, offset, size, layout)
    return header
end

local function psn_at(seth, distance)
    return math.floor((seth.cack_psn + distance) % PSN_MODULUS)
end

-- Lists the bitmap's PSNs, and returns the runs of those received after cack_psn.
local function add_bitmap(packet, seth)
    local field, tree = layouts.seth.by_name.sack_bitmap, seth.at.items.sack_bitmap
    local range = packet.frame(seth.at.offset + field.offset, field.size)
    local msb_first, set, last = mrc.prefs.bit_order == MSB_FIRST, {}, -1
    for index = 0, field.width - 1 do
        local start = field.start + (msb_first and index or field.width - 1 - index)
        set[index] = bits_of(packet.bytes, seth.at.offset, { start = start, width = 1 }) == 1
        if set[index] then last = index end
    end
    tree:add(shown.base, range, psn_at(seth, seth.sack_offset)):set_generated()
    local runs = {}
    for index = 0, last do
        local distance = seth.sack_offset + index
        if set[index] or distance > 0 then
            local item = set[index] and shown.received or shown.missing
            tree:add(item, range, psn_at(seth, distance)):set_generated()
        end
        if set[index] and distance > 0 then
            if #runs == 0 or runs[#runs].last ~= distance - 1 then runs[#runs + 1] = { first = distance } end
            runs[#runs].last = distance
        end
    end
    return runs
end

local function explain_sack(packet, seth)
    if seth.pr == 1 and seth.ack_psn_offset then
        seth.probe_id = bits_of(packet.bytes, seth.at.offset, layouts.seth.by_name.ack_psn_offset)
        seth.at.tree:add(shown.probe_id, seth.probe_id):set_generated()
    elseif seth.pr and seth.ack_psn_offset and seth.cack_psn then
        seth.trigger_psn = psn_at(seth, seth.ack_psn_offset)
        seth.at.tree:add(shown.trigger, seth.trigger_psn):set_generated()
    end
    if not (seth.sack_bitmap and seth.sack_offset and seth.cack_psn) then return end
    local texts = {}
    for number, run in ipairs(add_bitmap(packet, seth)) do
        if number > MOST_RUNS_IN_INFO then
            texts[number] = "..."
            break
        end
        local form = run.first == run.last and "%d" or "%d..%d"
        texts[number] = form:format(psn_at(seth, run.first), psn_at(seth, run.last))
    end
    seth.have = texts[1] and table.concat(texts, ",")
end

-- Shows the headers after the BTH that start before `stop`. Returns where they end, or nil if one is broken.
local function add_stack(tree, packet, names, stop)
    local offset = packet.start + layouts.bth.size
    for _, name in ipairs(names) do
        local layout, room = layouts[name], stop - offset
        if room < layout.size and packet.trimmed then return nil end
        packet[name] = add_header(tree, packet, layout, offset, stop)
        if room >= layout.size then
            offset = offset + layout.size
        elseif name == "eeth" and room > 0 then
            tree:add(shown.missing_bytes, layout.size - room):set_generated()
            tree:add_proto_expert_info(notes.short_eeth)
            offset = stop
        else
            local cause = "the %s needs %d bytes, and %d remain"
            malformed(packet, tree, cause:format(name:upper(), layout.size, math.max(room, 0)))
            return nil
        end
    end
    return offset
end

local function add_bytes(tree, packet, item, start, stop)
    stop = math.min(stop, #packet.bytes)
    if start < stop then tree:add(item, packet.frame(start, stop - start)) end
end

local function add_icrc(tree, packet)
    local start, status = packet.stop - ICRC_SIZE, UNCHECKED
    local is_there = not packet.trimmed and not packet.wrong_ip_length and packet.stop <= #packet.bytes
    if is_there and start >= packet.start + layouts.bth.size then
        local range = packet.frame(start, ICRC_SIZE)
        local item = tree:add(shown.icrc, range)
        if packet.ip and mrc.prefs.check_icrc then
            local right = icrc_of(packet.bytes, packet.ip.start, start, packet.ip.layout.variant_bits)
            status = right == range:uint() and GOOD or BAD
            if status == BAD then
                item:add_proto_expert_info(notes.bad_icrc, ("Bad iCRC: it should be 0x%08x"):format(right))
                flag(packet, "bad iCRC")
            end
        end
    end
    tree:add(shown.icrc_status, status):set_generated()
end

local function check_lengths(tree, packet, opcode)
    if packet.trimmed then
        tree:add_proto_expert_info(notes.trimmed)
        flag(packet, "trimmed")
    elseif packet.wrong_ip_length then
        malformed(packet, tree, "an IP length is not the packet's")
    elseif packet.claimed_stop ~= packet.stop and opcode.name == "NACK" then
        tree:add_proto_expert_info(notes.borrowed_length)
    elseif packet.claimed_stop ~= packet.stop then
        malformed(packet, tree, "the UDP length is not the datagram's")
    end
end

local function add_body(tree, packet)
    local bth = packet.bth
    local opcode = OPCODES[bth.opcode] or { stack = {}, timestamped_stack = {} }
    if not opcode.name then tree:add_proto_expert_info(notes.unknown_opcode) end
    packet.trimmed = is_trimmed(packet, opcode)
    check_lengths(tree, packet, opcode)

    local pad, stop = opcode.write and bth.pad or 0, packet.stop - ICRC_SIZE
    if packet.trimmed then pad, stop = 0, math.min(packet.stop, packet.claimed_stop - ICRC_SIZE - pad) end
    local offset = add_stack(tree, packet, bth.ts == 1 and opcode.timestamped_stack or opcode.stack, stop)
    if packet.seth then explain_sack(packet, packet.seth) end
    if offset and offset <= stop - pad then
        add_bytes(tree, packet, shown.payload, offset, stop - pad)
        if opcode.write or offset < stop then
            packet.payload_length = stop - pad - offset
            tree:add(shown.payload_length, packet.payload_length):set_generated()
        end
        add_bytes(tree, packet, shown.padding, stop - pad, stop)
    elseif offset and not packet.trimmed then
        malformed(packet, tree, "there is no room for the pad and the iCRC")
    end
    add_icrc(tree, packet)
end

---- The Info column ----

local function summary(packet)
    local bth, parts = packet.bth or {}, {}
    local function say(form, value)
        -- A field that has grown past Lua's integers cannot be formatted as one.
        if type(value) == "string" or value and value < 2 ^ 53 then parts[#parts + 1] = form:format(value) end
    end
    local function say_name(form, header, field)
        local value = packet[header] and packet[header][field]
        say(form, value and (layouts[header].by_name[field].names[value] or ("0x%02X"):format(value)))
    end
    local seth, neth, aeth, peth = packet.seth, packet.neth, packet.aeth, packet.peth
    if aeth and aeth.syndrome and not within(ACK_SYNDROMES, aeth.syndrome) then
        say_name("NAK %s", "aeth", "syndrome")
    else
        say_name(OPCODES[bth.opcode] and "%s" or "Opcode %s", "bth", "opcode")
    end
    say_name("%s", "neth", "nack_reason")
    say_name("%s", "erth", "op")
    say_name("%s", "eeth", "op")
    say("qp=0x%06x", bth.dqp)
    if seth then
        say("cack=%d", seth.cack_psn)
        say("have=%s", seth.have)
        say("for=%d", seth.trigger_psn)
        say("probe=0x%x", seth.probe_id)
        if seth.m ~= 0 then say_name("m=%s", "seth", "m") end
        say("mpr=%d", seth.mpr ~= 0 and seth.mpr)
    elseif neth then
        say("psn=%d", neth.nack_psn)
    elseif peth then
        say("id=0x%x", peth.probe_id)
    else
        say((packet.erth or packet.eeth) and "id=0x%x" or "psn=%d", bth.psn)
    end
    say("msn=%d", (packet.meth or aeth or {}).msn)
    say("len=%d", packet.payload_length)
    say("imm=0x%08x", packet.immdt and packet.immdt.value)
    if bth.a == 1 then flag(packet, "AR") end
    if bth.rtx == 1 then flag(packet, "rtx") end
    if packet.ecn == ECN_CONGESTED then flag(packet, "CE") end
    say("[%s]", packet.flags[1] and table.concat(packet.flags, ", "))
    return table.concat(parts, " ")
end

---- Hooking in ----

local function dissect(packet, pinfo, root)
    local start, bth_stop = packet.start, packet.start + layouts.bth.size
    local size = math.min(packet.stop, #packet.bytes) - start
    local tree = size > 0 and root:add(mrc, packet.frame(start, size)) or root:add(mrc)
    packet.bth = add_header(tree, packet, layouts.bth, start, packet.stop)
    if packet.stop < bth_stop then
        malformed(packet, tree, "there is no room for the BTH")
    elseif bth_stop <= #packet.bytes then
        add_body(tree, packet)
    end
    if #packet.bytes < packet.stop then
        tree:add_proto_expert_info(notes.cut)
        flag(packet, "cut")
    end
    local text = summary(packet)
    tree:append_text(", " .. text)
    pinfo.cols.protocol:set("MRC")
    pinfo.cols.info:set(text)
end

local function has_mrc_opcode(tvb, start)
    local field = layouts.bth.by_name.opcode
    local size = field.offset + field.size
    return start + size <= tvb:len() and within(OPCODE_SPACE, bits_of(tvb:raw(start, size), 0, field))
end

local udp_ports = DissectorTable.get("udp.port")
local roce = udp_ports:get_dissector(ROCE_PORT)

function mrc.dissector(tvb, pinfo, root)
    if pinfo.dst_port ~= MRC_PORT and not has_mrc_opcode(tvb, 0) then
        if roce and pinfo.match_uint == ROCE_PORT then
            -- On a broken frame it reports the damage itself, and Lua would report it again as an error.
            local finished, taken = pcall(roce.call, roce, tvb, pinfo, root)
            return finished and taken or tvb:len()
        end
        if pinfo.match_uint ~= pinfo.dst_port then return 0 end
    end
    local lengths = { udp_lengths() }
    local length = lengths[#lengths]
    pinfo.private.mrc = "dissected"
    if length then
        dissect(locate(length.source, tvb:offset(), length.value, pinfo), pinfo, root)
    else
        dissect(locate(tvb, 0, nil, pinfo), pinfo, root)
    end
    return tvb:len()
end

udp_ports:add(MRC_PORT, mrc)
udp_ports:add(ROCE_PORT, mrc)

-- UDP asks the lower port's dissector first, and MRC's source port is entropy: it may be 53. This takes up
-- the frames that were lost that way.
local stray = Proto("mrc_stray", "MRC from another protocol's source port")
local udp_sources, udp_destinations = Field.new("udp.srcport"), Field.new("udp.dstport")

function stray.dissector(_, pinfo, root)
    if pinfo.private.mrc then return 0 end
    local sources, lengths = { udp_sources() }, { udp_lengths() }
    for index, port in ipairs({ udp_destinations() }) do
        local source, length = sources[index], lengths[index]
        if (port.value == MRC_PORT or port.value == ROCE_PORT) and length and source.value < port.value then
            local start = source.offset + UDP_SIZE
            if has_mrc_opcode(port.source, start) then
                dissect(locate(port.source, start, length.value, pinfo), pinfo, root)
                return length.value
            end
        end
    end
    return 0
end

register_postdissector(stray)
