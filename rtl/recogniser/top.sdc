# Timing constraints for top. Set the period to your clock's, in ns; this is 24 MHz.
create_clock -name clk -period 41.667 [get_ports clk]
set_input_delay -clock clk 5 [get_ports {rst s_axis_tdata* s_axis_tvalid s_axis_tlast m_axis_tready}]
set_output_delay -clock clk 5 [all_outputs]
