"""Small netlists that between them use every kind of unit on every kind of signal, with data for each."""

import numpy as np

from hwsim import networks
from hwsim.models import HMM, Discrete
from hwsim.netlist import Builder, Kind, bind


def weather():
    model = HMM("weather", [0.5, 0.5], [[0.7, 0.3], [0.2, 0.8]], Discrete([[0.9, 0.1], [0.2, 0.8]]))
    net = networks.predictor(model)
    return net, bind(net, [0, 0, 1, 0, 1, 1, 1, 0])


def word_models():
    steps = [[0.6, 0.4, 0], [0, 0.7, 0.3], [0, 0, 1]]
    sounds = np.array([[0.8, 0.15, 0.05], [0.1, 0.8, 0.1], [0.02, 0.18, 0.8]])
    return [
        HMM(name, [1, 0, 0], steps, Discrete(rows)) for name, rows in (("up", sounds), ("down", sounds[::-1]))
    ]


def words():
    net = networks.viterbi(word_models(), path=True)
    return net, bind(net, [0, 0, 1, 1, 2, 2, 2, 1, 0, 0], [6, 4])


def whole_words():
    net = networks.viterbi(word_models(), force_end=True)
    return net, bind(net, [0, 0, 1, 2])


def forgetful():
    net = networks.classifier(word_models(), forgetting=1e-3, domain="log")
    return net, bind(net, [0, 0, 1, 2, 2, 1, 0, 0])


def smoother():
    model = HMM("weather", [0.6, 0.4], [[0.7, 0.3], [0.2, 0.8]], Discrete([[0.9, 0.1], [0.2, 0.8]]))
    net = networks.predictor(model, lag=2)
    return net, bind(net, [0, 1, 1, 0, 0, 1])


def reals():
    b = Builder("reals")
    x = b.input("x", 3, low=-2, high=2)
    out = {name: b.activation(name, x, name) for name in ("ramp", "step", "sigmoid", "tanh", "square")}
    out["product"] = b.product("product", x, x[[1, 2, 0]])
    out["sum"] = b.sum("sum", x, [[1, -2, 0.5], [0, 3, 0]], [1, -1])
    out["max"], out["where"] = b.max("max", x)
    out["chosen"] = b.select("chosen", out["where"], x)
    out["renamed"] = b.lookup("renamed", b.delay("before", out["where"], [1]), [2, 0, 1], Kind.INDEX)
    out["row"] = b.lookup("row", out["renamed"], [[1, 2], [-3, 0], [0.5, 0.5]], Kind.REAL)
    out["leaky"] = b.add("leaky", x[:1], b.delay("held", b.later("leaky", 1, Kind.REAL)), signs=(1, 0.5))
    net = b.build(out)
    return net, bind(net, np.random.RandomState(1).uniform(-2, 2, (10, 3)))


def scores():
    b = Builder("scores")
    x = b.input("x", 4, Kind.LOG, low=-12, high=0)
    relative, scale = b.normalize("relative", x, 2)
    odds = b.activation("odds", relative, "exp")
    out = {
        "logsum": b.logsum("logsum", x, [3, 1]),
        "scale": scale,
        "odds": odds,
        "again": b.activation("again", odds, "log"),
        "mean": b.sum("mean", odds, [[1, -1, 2, 0]], kind=Kind.REAL),
    }
    net = b.build(out)
    return net, bind(net, np.random.RandomState(2).uniform(-6, 0, (8, 4)))


def currents():
    b = Builder("currents")
    x = b.input("x", 3, Kind.PROB)
    out = {
        "sum": b.sum("sum", x, [[0.2, 0, 1], [1.5, 0.1, 0]], [0.1, 0]),
        "fixed": b.constant("fixed", [0.3, 0], Kind.PROB),
        "before": b.delay("before", x),
        "square": b.product("square", x, x),
        "shares": b.normalize("shares", x)[0],
    }
    X = np.random.RandomState(3).uniform(0, 0.6, (8, 3))
    X[3, 1] = 0
    net = b.build(out)
    return net, bind(net, X)


def slow():
    b = Builder("slow")
    x = b.input("x", 1)
    pairs = b.add("pairs", x, b.delay("before", x)).every(3)
    net = b.build({"slow": b.add("slow", pairs, b.delay("earlier", pairs, [0.5]))})
    return net, bind(net, np.random.RandomState(4).uniform(0, 1, 19), [11, 8])


ALL = [weather, words, whole_words, forgetful, smoother, reals, scores, currents, slow]
