"""Wire a network of your own from the units, draw it, and check its RTL.

This one is a wake-up detector: it smooths each channel's power, and fires when any is above a threshold.
"""

from pathlib import Path

import numpy as np

import hwsim
from hwsim.netlist import Builder, Decision, Kind, join
from hwsim.report.drawing import draw

CHANNELS, LEAK, THRESHOLD = 3, 0.125, 0.1

b = Builder("wake")
sound = b.input("sound", CHANNELS, Kind.REAL, low=-1, high=1)
power = b.activation("power", sound, "square")
previous = b.delay("previous", b.later("level", CHANNELS, Kind.REAL))  # every loop passes through a delay
level = b.add("level", previous, power, signs=(1 - LEAK, LEAK))
_, loudest = b.max("loudest", join([b.constant("threshold", THRESHOLD, Kind.REAL), level]))
net = b.build({"level": level, "channel": loudest[0]}, Decision("channel", ("quiet", "low", "mid", "high")))
Path("wake.svg").write_text(draw(net), "utf-8")

X = np.random.default_rng(0).uniform(-0.1, 0.1, (200, CHANNELS))
X[80:120, 1] += 0.8 * np.sin(np.arange(40))
channel = hwsim.simulator(net, "rtl").run(X)["channel"]
awake = np.flatnonzero(channel)
print(f"A tone in frames 80 to 119 keeps the RTL awake from {awake[0]} to {awake[-1]}.")

result = hwsim.check(net, X)
print(result)
raise SystemExit(not result.passed)
