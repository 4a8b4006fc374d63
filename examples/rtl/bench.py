"""The cocotb bench: it binds the responder's ports, and turns the tester's calls into register writes."""

from enum import IntEnum
from ipaddress import ip_address
from itertools import count

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge
from cocotbext.axi import AxiStreamBus

from mrc_conformance.cocotb_kit import Agent, Port, Refused

Register = IntEnum(
    "Register",
    "MAC PEER_MAC OWN_IP UDP_PORT P_KEY DSCP_CONTROL DSCP_TRIMMED DSCP_TRIMMED_LASTHOP "
    "R_KEY ADDRESS LENGTH WRITABLE QPN PEER_QPN PEER_IP QP_P_KEY PMTU FIRST_PSN STATE",
    start=0,
)
STATES = ["init", "ready", "error"]
LONGEST_REGION = 1 << 28


class Responder(Agent):
    def __init__(self, dut, clock):
        rx, tx = AxiStreamBus.from_prefix(dut, "rx"), AxiStreamBus.from_prefix(dut, "tx")
        super().__init__(clock, {1: Port(rx, tx)})
        self.dut = dut
        self.slots = 1 << len(dut.reg_index)
        self.qpns = set()
        self.serial = count(1)

    async def write(self, number=0, **registers):
        """Writes registers of the port, or of the QP or region with this QPN or R_Key."""
        dut = self.dut
        for name, value in registers.items():
            await FallingEdge(dut.clk)
            dut.reg_number.value = Register[name.upper()]
            dut.reg_index.value = number % self.slots
            dut.reg_data.value = value
            dut.reg_write.value = 1
        await FallingEdge(dut.clk)
        dut.reg_write.value = 0

    def new_number(self, in_use):
        """Returns a QPN or R_Key whose low bits name a free slot, and that has not been used before."""
        free = set(range(self.slots)) - {each % self.slots for each in in_use}
        if not free:
            raise Refused(f"all {self.slots} are in use")
        return next(self.serial) * self.slots + min(free)

    async def op_hello(self, request):
        port, dscp = request["ports"][0], request["dscp"]
        addresses = [each for each in map(ip_address, request["addresses"]) if each.version == 4]
        if port.get("vlan") or not addresses:
            raise Refused("this design needs an IPv4 address, and has no VLANs")
        await self.write(
            mac=int(port["mac"].replace(":", ""), 16),
            peer_mac=int(port["peer_mac"].replace(":", ""), 16),
            own_ip=int(addresses[0]),
            udp_port=request["udp_port"],
            p_key=request["p_key"],
            dscp_control=dscp["control"],
            dscp_trimmed=dscp["trimmed"],
            dscp_trimmed_lasthop=dscp["trimmed_lasthop"],
        )
        return {
            "name": "example RTL responder",
            "lacks": ["requestor", "completions", "ipv6", "srv6"],
            "capabilities": ["trim_nack", "trim_lasthop", "ev_probe"],
            "settings": ["udp_port", "dscp_trimmed", "dscp_trimmed_lasthop"],
            "hooks": ["skip_idle_time", "place_memory"],
            "limits": {
                "latency_ns": 2000,
                "max_mpr": 1,
                "max_wimm": 0,
                "sack_threshold": 16384,
                "default_udp_port": 4971,
            },
        }

    async def op_configure(self, request):
        await self.write(**{request["setting"]: request["value"]})

    async def op_create_qp(self, request):
        qpn = self.new_number(self.qpns)
        self.qpns.add(qpn)
        return {"qpn": qpn}

    async def op_connect_qp(self, request):
        await self.write(
            request["qpn"],
            qpn=request["qpn"],
            peer_qpn=request["peer_qpn"],
            peer_ip=int(ip_address(request["peer_address"])),
            qp_p_key=request["p_key"],
            pmtu=request["pmtu"],
            first_psn=request["receive_psn"],
            state=STATES.index("ready"),
        )

    async def op_query_qp(self, request):
        await FallingEdge(self.dut.clk)
        self.dut.reg_index.value = request["qpn"] % self.slots
        await FallingEdge(self.dut.clk)
        return {"state": STATES[int(self.dut.reg_qp_state.value)]}

    async def op_destroy_qp(self, request):
        self.qpns.remove(request["qpn"])
        await self.write(request["qpn"], state=STATES.index("init"))

    async def op_register_memory(self, request):
        if request["length"] > LONGEST_REGION:
            raise Refused(f"the bench holds regions of up to {LONGEST_REGION} bytes")
        r_key = self.new_number(self.memory)
        address = request.get("address", r_key << 32)
        self.memory[r_key] = bytearray(request["length"])
        await self.write(
            r_key, r_key=r_key, address=address, length=request["length"], writable=request["remote_write"]
        )
        return {"r_key": r_key, "address": address}

    async def op_deregister_memory(self, request):
        await self.write(request["r_key"], writable=0)
        del self.memory[request["r_key"]]

    def skip_idle(self, cycles):
        """The design has no timers, so once it is idle it stays so."""
        return cycles if self.dut.idle.value == 1 else 0

    async def host_memory(self):
        """Carries out the design's DMA writes."""
        dut = self.dut
        while True:
            await RisingEdge(dut.clk)
            if dut.dma_valid.value != 1:
                await RisingEdge(dut.dma_valid)
                continue
            region, offset = self.memory.get(int(dut.dma_r_key.value), bytearray()), int(dut.dma_offset.value)
            data = int(dut.dma_data.value).to_bytes(int(dut.dma_bytes.value), "little")
            data = data[: max(len(region) - offset, 0)]
            region[offset : offset + len(data)] = data


async def start(dut):
    """Starts the clock, resets the design, and returns its agent."""
    clock = Clock(dut.clk, 4, "ns")
    clock.start()
    agent = Responder(dut, clock)
    dut.reg_write.value = 0
    dut.rst.value = 1
    await ClockCycles(dut.clk, 4)
    dut.rst.value = 0
    cocotb.start_soon(agent.host_memory())
    return agent


@cocotb.test()
async def conformance(dut):
    agent = await start(dut)
    await agent.serve()
