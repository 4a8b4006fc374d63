"""Generates the Wireshark dissector and the reference pages on packet formats and assumptions."""
