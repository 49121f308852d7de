"""A SIMD simulator for any single-clock Amaranth design: one stream in each lane, on all cores."""

from hwsim.batchsim.batch import BatchSimulator
from hwsim.batchsim.handshake import Feed, Tap
from hwsim.batchsim.interpreted import AmaranthSimulator
from hwsim.batchsim.kernel import State
from hwsim.batchsim.stream import StreamSimulator
from hwsim.jit.native import available_isas

__all__ = ["AmaranthSimulator", "BatchSimulator", "Feed", "State", "StreamSimulator", "Tap", "available_isas"]
