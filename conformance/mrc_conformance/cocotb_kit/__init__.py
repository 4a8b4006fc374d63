"""Attaches a cocotb bench to the suite. These names are stable; docs/rtl.md explains them."""

try:
    from mrc_conformance.cocotb_kit.agent import Agent, Port, Refused
    from mrc_conformance.cocotb_kit.watching import BusMonitor
except ModuleNotFoundError as error:
    error.add_note("The cocotb kit needs: pip install 'mrc-conformance[cocotb]'")
    raise

__all__ = ["Agent", "BusMonitor", "Port", "Refused"]
