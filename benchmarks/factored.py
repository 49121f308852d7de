"""Products a frame in an SRN's transition, dense and factored: `python benchmarks/factored.py`.

The counts come from the netlists. Where the dense one can be built, the two must give the same results.
"""

import numpy as np

import hwsim
from hwsim.models import SRN, SRNUnit
from hwsim.netlist import Sum
from hwsim.networks import predictor

LARGEST_DENSE = 1024


def ring(size, reach):
    """Binary hidden units, each reading those at the offsets `reach` from itself."""
    rng, units = np.random.default_rng(0), []
    for i in range(size):
        parents = [f"x{(i + offset) % size}" for offset in reach]
        units.append(SRNUnit(f"x{i}", "hidden", 2, parents, rng.dirichlet([3, 3], [2] * len(parents))))
    return SRN("ring", [*units, SRNUnit("y", "output", 2, ["x0"], [[0.8, 0.2], [0.3, 0.7]])])


def transition(net):
    return [unit for unit in net.units if isinstance(unit, Sum) and unit.name.startswith("predicted")]


def main():
    print(
        "| Units | Parents each | Joint states | Dense | Factored | Saving | Sums in series | Largest difference |"
    )
    print("| --- " * 8 + "|")
    for size, reach in [
        (4, (-1, 0)),
        (6, (-1, 0)),
        (8, (-1, 0)),
        (10, (-1, 0)),
        (14, (-1, 0)),
        (10, (0,)),
        (10, (-1, 0, 1)),
        (10, range(5)),
        (10, range(10)),
    ]:
        model = ring(size, reach)
        factored, difference = predictor(model, domain="linear", transition="factored"), "not built"
        dense, products = model.states**2, sum(len(unit.x) for unit in transition(factored))
        if model.states <= LARGEST_DENSE:
            matrix, (X, _) = predictor(model, domain="linear", transition="dense"), model.sample(200)
            assert sum(len(unit.x) for unit in transition(matrix)) == dense
            one, other = (hwsim.simulator(net).run(X) for net in (factored, matrix))
            difference = f"{max(np.abs(one[name] - other[name]).max() for name in ('state', 'next')):.0e}"
        counts = f"{model.states:,} | {dense:,} | {products:,} | {dense / products:.1f}×"
        print(f"| {size} | {len(reach)} | {counts} | {len(transition(factored))} | {difference} |")


if __name__ == "__main__":
    main()
