"""A Liberty file in round numbers, so that a design's figures can be worked out from counts alone."""

from hwsim.synth.asic.library import GENERIC_CELLS

VOLTS, PIN_FARADS, DELAY_NS, SETUP_NS, LEAKAGE_WATTS = 2, 3e-15, 0.25, 0.5, 5e-9
OUTPUT_JOULES, CLOCK_JOULES = 7e-15, 20e-15  # inside a cell, for each edge
UM2_PER_TRANSISTOR = 2.5


def _tables(value, *names, template="grid"):
    rows = f'"{value}, {value}", \\\n "{value}, {value}"'
    return " ".join(f"{name}({template}) {{ values({rows}); }}" for name in names)


def _power(femtojoules, related=""):
    return f"internal_power() {{ {related} {_tables(femtojoules, 'rise_power', 'fall_power')} }}"


def _output(name, function, sources, kind="combinational"):
    related = f'related_pin: "{sources}";'
    tables = _tables(1000 * DELAY_NS, "cell_rise", "cell_fall", "rise_transition", "fall_transition")
    timing = f"timing() {{ {related} timing_type: {kind}; {tables} }}"
    return f"pin({name}) {{ direction: output; {function} {timing} {_power(7, related)} }}"


def _input(name, more=""):
    return f"pin({name}) {{ direction: input; capacitance: 3; {more} }}"


def _cell(name, transistors, *parts):
    return f"cell({name}) {{ area: {transistors * UM2_PER_TRANSISTOR}; cell_leakage_power: 5;\n{' '.join(parts)} }}"


def liberty(clock_gate=True):
    """Its only flip-flop is awkward, as some libraries' are: it has a reset pin, and gives the inverse."""
    setup = _tables(1000 * SETUP_NS, "rise_constraint", "fall_constraint")
    setup = f'timing() {{ related_pin: "C"; timing_type: setup_rising; {setup} }}'
    cells = [
        _cell(name, size, *map(_input, inputs), _output("Y", f'function: "{function}";', " ".join(inputs)))
        for name, (size, inputs, function) in GENERIC_CELLS.items()
    ]
    cells.append(
        _cell(
            "DFF",
            24,
            'ff(IQ, IQN) { clocked_on: "C"; next_state: "D"; clear: "RN\'"; }',
            *(_input("C", _power(20)), _input("D", setup), _input("RN")),
            _output("QN", 'function: "IQN";', "C", "rising_edge"),
        )
    )
    gate = _cell(
        "ICG",
        20,
        "clock_gating_integrated_cell: latch_posedge;",
        _input("C", "clock_gate_clock_pin: true; " + _power(20)),
        _input("E", "clock_gate_enable_pin: true; " + setup),
        _output("Q", "", "C"),
    )
    grid = 'variable_2: total_output_net_capacitance; index_1("1, 100"); index_2("1, 100");'
    return (
        f"/* Made up. */\nlibrary(made_up) {{\ntime_unit: 1ps; capacitive_load_unit(1, ff); nom_voltage: {VOLTS};\n"
        'leakage_power_unit: "1nW";\n'
        f"lu_table_template(grid) {{ variable_1: input_net_transition; {grid} }}\n"
        f"power_lut_template(grid) {{ variable_1: input_transition_time; {grid} }}\n"
        + "\n".join([*cells, *[gate] * clock_gate])
        + "\n}\n"
    )
