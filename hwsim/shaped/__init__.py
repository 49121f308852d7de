"""Shaped arrays of wires, and one function for each operator of a neural net on them."""

from hwsim.shaped.arithmetic import (
    activation,
    add,
    clip,
    dense,
    matmul,
    maximum,
    multiply,
    prelu,
    quantise,
    reduce,
    softmax,
    standardise,
)
from hwsim.shaped.array import Shaped, concatenate, frames
from hwsim.shaped.recurrent import gru, lstm, rnn, scan
from hwsim.shaped.windows import conv, pad, pool

__all__ = [
    "Shaped",
    "activation",
    "add",
    "clip",
    "concatenate",
    "conv",
    "dense",
    "frames",
    "gru",
    "lstm",
    "matmul",
    "maximum",
    "multiply",
    "pad",
    "pool",
    "prelu",
    "quantise",
    "reduce",
    "rnn",
    "scan",
    "softmax",
    "standardise",
]
