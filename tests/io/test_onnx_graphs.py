"""Whole ONNX graphs, against onnxruntime and PyTorch's own answers."""

import json
from dataclasses import replace

import numpy as np
import pytest

import hwsim
from hwsim.errors import InputError
from hwsim.io.onnx.operators import MOVING, OPERATORS
from hwsim.netlist import Product, Sum, bind, gather
from hwsim.reference import spec
from hwsim.speech.synthetic import write_words
from tests.command_line import hwsim as command
from tests.command_line import refused
from tests.onnx_graphs import Graph, built
from tests.random_graphs import random_graph

SEEDS = [*range(96), 199]  # the last quantises its padding
RNG = np.random.default_rng(2)


def scores(net, rows):
    """For one sequence, in NumPy, which saves compiling."""
    batch = bind(net, rows)
    return gather(net, net.outputs["score"], spec.evaluate(net, batch), batch.lengths)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_equals_onnxruntime(tmp_path, seed):
    graph, time = random_graph(seed)
    x = np.random.default_rng(seed).normal(size=graph.shape).astype(np.float32)
    rows = x if time is None else np.moveaxis(x, time, 0).reshape(x.shape[time], -1)
    options = {"hop": len(rows)} if seed % 5 == 4 and time is not None else {}
    found = scores(built(graph.save(tmp_path), **options), rows)[-1]
    np.testing.assert_allclose(found, graph.in_onnxruntime(x)[0], atol=2e-5, rtol=2e-5)


def test_the_random_graphs_hold_every_operator():
    of_scikit_learn = {
        "ArgMax",
        "ArrayFeatureExtractor",
        "LinearClassifier",
        "Normalizer",
        "Scaler",
        "ZipMap",
    }
    used = {node.op_type for seed in SEEDS for node in random_graph(seed)[0].nodes}
    assert {*OPERATORS, *MOVING} - used == of_scikit_learn


@pytest.mark.parametrize(
    "name", ["causal", "conv2d", "gru", "int8", "layer-norm", "lstm", "padded-between", "residual"]
)
def test_pytorchs_graphs_give_its_answers_and_pass_folded(data, name):
    given = np.load(data / "onnx" / f"{name}.npz")
    X, lengths = given["X"], given["lengths"]
    for path in sorted(data.glob(f"onnx/{name}.*.onnx")):
        net = built(path)
        found = hwsim.simulator(net).run(X, lengths)["score"]
        np.testing.assert_allclose(found[np.cumsum(lengths) - 1], given["expected"], atol=1e-5)
    result = hwsim.check(net, X, lengths, fold=True)
    assert result.passed, result


def test_mlperfs_keyword_model_hears_recordings_and_keeps_each_weight_once(data):
    given = np.load(data / "onnx" / "mlperf-ds-cnn.npz")
    model = hwsim.load(data / "onnx" / "mlperf-ds-cnn.onnx", hop=49, frontend="mlperf")
    design = hwsim.design_for(model)
    assert (
        sum(u.weights.stored.size for u in design.net.units if isinstance(u, Sum) and u.weights.learned)
        <= 22_016
    )
    heard = hwsim.data_for(design, data / "keywords" / "test" / "stop")
    ours, theirs = heard.X.reshape(-1, 490), given["X"].reshape(-1, 490)[given["labels"] == "7"]
    same = [np.abs(ours - clip).max(axis=1).argmin() for clip in theirs]
    np.testing.assert_allclose(ours[same], theirs, atol=2e-3)
    found = hwsim.run(design, heard)["score"][same]
    np.testing.assert_allclose(found, given["expected"][given["labels"] == "7"], atol=1e-3)


def last_step(graph, operator, inputs):
    """From [batch, channels, steps], through a recurrent layer, to three scores."""
    return (
        graph("Transpose", perm=[2, 0, 1])
        .recurrent(operator, inputs, 4)("Gather", -1)("Squeeze", [0])
        .linear(4, 3)
    )


BEFORE_A_LOOP = {
    "nothing": lambda g: g,
    "causal": lambda g: g.conv(3, 3, 3, pads=[2, 0])("Relu").conv(3, 3, 2, pads=[2, 0], dilations=[2])(
        "Tanh"
    ),
    "valid": lambda g: g.conv(3, 3, 3)("Relu"),
    "another": lambda g: g("Transpose", perm=[2, 0, 1]).recurrent("GRU", 3, 3)("Squeeze", [1])(
        "Transpose", perm=[1, 2, 0]
    ),
}


@pytest.mark.parametrize("name", BEFORE_A_LOOP)
def test_a_recurrent_net_of_free_length_is_one_loop_that_answers_in_every_frame(tmp_path, name):
    graph, x = last_step(BEFORE_A_LOOP[name](Graph("N", 3, "T")), "LSTM", 3), RNG.normal(size=(70, 3))
    net = built(graph.save(tmp_path))
    found = scores(net, x)
    for length in 3, 4, 11, 70:
        np.testing.assert_allclose(found[length - 1], graph.in_onnxruntime(x[:length].T[None])[0], atol=1e-5)
    assert sum(isinstance(unit, Product) and "lstm" in unit.name for unit in net.units) == 3


def test_a_loop_after_a_strided_and_padded_convolution_unrolls_only_its_edges(tmp_path):
    graph = last_step(Graph(4, 3, 41).conv(3, 3, 3, pads=[1, 1], strides=[2])("Relu"), "LSTM", 3)
    net, x = built(graph.save(tmp_path)), RNG.normal(size=(4, 3, 41))
    rows = x.swapaxes(1, 2).reshape(-1, 3)
    found = hwsim.simulator(net).run(rows, [41] * 4)["score"][40::41]
    np.testing.assert_allclose(found, graph.in_onnxruntime(x), atol=1e-5)
    assert sum(isinstance(unit, Product) for unit in net.units) == 2 * 3
    result = hwsim.check(net, rows, [41] * 4, fold=True)
    assert result.passed, result


def test_the_time_axis_can_be_chosen(tmp_path):
    graph = Graph(1, 1, 5, 5)("Conv", RNG.normal(size=(2, 1, 2, 3)))("Relu")("Flatten").linear(24, 3)
    path, x = graph.save(tmp_path), RNG.normal(size=(5, 5))
    expected = graph.in_onnxruntime(x[None, None])[0]
    np.testing.assert_allclose(scores(built(path), x)[-1], expected, atol=1e-5)
    np.testing.assert_allclose(scores(built(path, time_axis=3), x.T)[-1], expected, atol=1e-5)
    with pytest.raises(InputError, match="only 4 axes"):
        hwsim.load(path, time_axis=4)


@pytest.mark.parametrize(
    "normalise",
    [
        lambda g: g("ReduceMean", axes=[2])("Sub", g.last, first="input"),
        lambda g: g("InstanceNormalization", np.ones(4), np.zeros(4)),
    ],
)
def test_normalising_over_time_does_not_hide_the_time_axis(tmp_path, normalise):
    graph, x = normalise(Graph(1, 4, 4)).conv(4, 3, 2)("Relu")("GlobalMaxPool"), RNG.normal(size=(4, 4))
    found = scores(built(graph.save(tmp_path)), x)[-1]
    np.testing.assert_allclose(found, graph.in_onnxruntime(x.T[None]).ravel(), atol=1e-5)


@pytest.mark.parametrize(("operator", "activations"), [("RNN", ["Tanh"]), ("GRU", ["Sigmoid", "Tanh"])])
def test_the_usual_activations_may_be_spelt_out_as_pytorch_does(tmp_path, operator, activations):
    graph, x = Graph("T", 1, 3).recurrent(operator, 3, 2, activations=activations), RNG.normal(size=(6, 3))
    found = scores(built(graph.save(tmp_path)), x)
    np.testing.assert_allclose(found, graph.in_onnxruntime(x[:, None]).reshape(6, 2), atol=1e-5)


def test_default_formats_hold_a_product_of_two_layers_on_quiet_data(tmp_path):
    graph = Graph("N", 8).linear(8, 8)("Relu").linear(8, 8)("Relu").linear(8, 8)
    graph("Mul", graph.last).linear(8, 3)
    result = hwsim.check(built(graph.save(tmp_path)), RNG.normal(0, 0.5, (50, 8)), backends=["fixed"])
    assert result.passed, result


def test_a_hop_gives_the_same_answers_less_often(tmp_path):
    path = Graph(1, 2, 9).conv(2, 3, 3, pads=[1, 1])("Relu")("GlobalAveragePool").save(tmp_path)
    x = RNG.normal(size=(22, 2))
    every, seldom = built(path), built(path, hop=4)
    np.testing.assert_allclose(scores(seldom, x), scores(every, x)[[3, 7, 11, 15, 19, 21]], atol=1e-12)
    result = hwsim.check(seldom, x, fold=True)
    assert result.passed, result


def test_a_quantisers_steps_are_its_format_and_hardware_gives_the_graphs_codes(tmp_path):
    graph, x = Graph("N", 4), RNG.normal(size=(50, 4))
    for size, scale in (6, 0.03), (3, 0.02):
        graph.linear(4 if size == 6 else 6, size)
        graph("QuantizeLinear", scale, np.int8(-9))("DequantizeLinear", scale, np.int8(-9))
    design = hwsim.design_for(hwsim.load(graph.save(tmp_path), input_range=(-4, 4)))
    assert {design.datapath.formats[f"quantizelinear{i}"].fraction for i in (1, 2)} == {0}
    assert max(design.datapath.formats[f"quantizelinear{i}"].bits for i in (1, 2)) <= 9
    found = hwsim.simulator(design, "fixed").run(x)["score"]
    assert np.mean(np.rint(found / 0.02) == np.rint(graph.in_onnxruntime(x) / 0.02)) > 0.95


def test_a_quantiser_at_the_input_is_not_taken_for_a_scaler(tmp_path):
    graph = Graph("N", 3)("Add", 0.5)("QuantizeLinear", 0.02)("DequantizeLinear", 0.02)
    assert hwsim.load(graph.save(tmp_path)).high.min() >= 255 * 0.02


def wide(folder):
    return Graph(1, 1, 9, 30)("Conv", RNG.normal(size=(8, 1, 3, 3)), pads=[1] * 4)("Relu")(
        "GlobalMaxPool"
    ).save(folder)


def test_a_graph_keeps_its_bits_in_a_model_file_and_a_design_file(tmp_path):
    model, x = hwsim.load(wide(tmp_path)), RNG.normal(size=(12, 30))
    saved = hwsim.load(hwsim.save(model, tmp_path / "model.json"))
    design = hwsim.design_for(saved)
    stored = hwsim.load(hwsim.save(design, tmp_path / "design.json"))
    np.testing.assert_array_equal(scores(stored.net, x), scores(hwsim.networks.build(model), x))
    np.testing.assert_array_equal(*(hwsim.simulator(d, "fixed").run(x)["score"] for d in (design, stored)))
    assert stored.net.parameters["conv1.weights"].stored.size == 8 * 9


@pytest.mark.parametrize(
    "damage", [lambda text: text[:-8], lambda text: "AAAA" + text, lambda _: [10**6] * 4928]
)
def test_damaged_wiring_is_named(tmp_path, damage):
    path = hwsim.save(hwsim.load(wide(tmp_path)), tmp_path / "model.json")
    document = json.loads(path.read_text())
    weights = next(u for u in document["net"]["layers"][0]["net"]["units"] if u["name"] == "conv1")["weights"]
    weights["places"] = damage(weights["places"])
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="layer 0: the unit 'conv1' is damaged"):
        hwsim.load(path)


@pytest.mark.parametrize("frontend", ["cepstra", "cochlea"])
def test_an_imported_net_takes_recordings_through_its_training_front_end(tmp_path, frontend):
    words = write_words(tmp_path / "words", 1, 0, 2)
    features = hwsim.load_training_data(words, "time-delay", frontend=frontend)
    graph = Graph("N", 26, "T")("Transpose", perm=[2, 0, 1]).recurrent("GRU", 26, 2)("Gather", -1)(
        "Squeeze", [0]
    )
    model = hwsim.load(graph.save(tmp_path), frontend=features.frontend, labels=features.labels, data=words)
    command("run", hwsim.save(model, tmp_path / "model.json"), words, "-o", tmp_path / "out.npz")
    first = graph.in_onnxruntime(features.X[: features.lengths[0]].T[None])[0]
    np.testing.assert_allclose(
        np.load(tmp_path / "out.npz")["score"][features.lengths[0] - 1], first, atol=1e-4
    )
    if frontend == "cepstra":
        unscaled = replace(model, frontend=replace(model.frontend, offset=None, scale=None))
        expected = command("run", hwsim.save(unscaled, tmp_path / "model.json"), words).out
        options = "--frontend", "cepstra:8000", "--labels", ",".join(features.labels)
        assert command("run", tmp_path / "net.onnx", words, *options).out == expected
        assert "gives 26 features" in refused("run", wide(tmp_path), words, *options[:2])
