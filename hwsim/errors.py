"""The errors that hwsim raises on purpose. The command line prints them, and exits with 1 or 2."""


class HwsimError(Exception):
    """A fault that the user can put right; the message names its cause."""

    exit_status = 2


class InputError(HwsimError, ValueError):
    """A model, netlist, design, data file or option that breaks a rule."""


class ToolError(HwsimError, RuntimeError):
    """An outside program is missing, or its run cannot be trusted."""
