"""Amaranth RTL: the units, the stream interface, both architectures, and Verilog export."""
