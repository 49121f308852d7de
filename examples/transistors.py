"""A two-state filter in subthreshold transistors: check it, then see a wrongly sized device caught.

It needs ngspice.
"""

import hwsim
from hwsim.models import HMM, Discrete

weather = HMM("weather", [0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], Discrete([[0.9, 0.1], [0.2, 0.8]]))
net = hwsim.networks.predictor(weather)
days = [0, 0, 1, 0, 0, 1, 1, 0]  # 0: an umbrella was seen

sound = hwsim.check(net, days, backends=["spice"])
print(sound)

faulty = hwsim.check(net, days, backends=["spice"], faults=["predicted"])
print("With a planted fault:", faulty.first_divergence)

print(*hwsim.export(net, "weather", days, to="spice"))
raise SystemExit(not sound.passed or faulty.passed)
