"""Any single-clock Amaranth component runs in batchsim: here a CRC-32 on 10,000 messages at once."""

import zlib

import numpy as np
from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.crc.catalog import CRC32_ETHERNET
from amaranth.lib.wiring import In, Out

from hwsim.batchsim import BatchSimulator


class Checksum(wiring.Component):
    byte: In(8)
    valid: In(1)
    crc: Out(32)

    def elaborate(self, platform):
        m = Module()
        m.submodules.crc = crc = CRC32_ETHERNET(data_width=8).create()
        m.d.comb += [crc.data.eq(self.byte), crc.valid.eq(self.valid), self.crc.eq(crc.crc)]
        return m


LENGTH, MESSAGES = 64, 10_000
# Every port is [cycles, streams]. Outputs are sampled before the clock edge, so one more cycle follows.
data = np.random.default_rng(0).integers(256, size=(LENGTH + 1, MESSAGES), dtype=np.uint8)
found = BatchSimulator(Checksum()).run({"byte": data, "valid": np.ones_like(data)})["crc"][LENGTH]

agree = np.sum(found == [zlib.crc32(message.tobytes()) for message in data[:LENGTH].T])
print(f"{agree:,} of {MESSAGES:,} checksums equal zlib's.")
raise SystemExit(int(agree != MESSAGES))
