"""The files of a Verilog bundle, and waveforms."""
