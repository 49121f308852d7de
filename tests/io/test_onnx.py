"""ONNX files, against scikit-learn's own answers and ONNX's reference evaluator."""

import sys

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Perceptron, RidgeClassifier, SGDClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import LinearSVC

import hwsim
from hwsim.errors import InputError, ToolError
from hwsim.io.onnx import operators
from tests.onnx_graphs import Graph, built

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RNG = np.random.default_rng(1)


def exported(folder, estimator, X, **options):
    model = to_onnx(estimator, X[:1].astype(np.float32), options=options or None)
    (folder / "net.onnx").write_bytes(model.SerializeToString())
    return folder / "net.onnx"


def perceptron(*sizes, activation="relu"):
    return MLPClassifier(sizes, activation, solver="lbfgs", max_iter=30, alpha=0.1, random_state=0)


@pytest.mark.parametrize(
    ("load", "steps", "options"),
    [
        (load_wine, [StandardScaler(), perceptron(6, 5)], {}),
        (load_iris, [MinMaxScaler(), perceptron(5, activation="tanh")], {"zipmap": False}),
        (load_iris, [perceptron(5, activation="logistic")], {}),
        (load_breast_cancer, [StandardScaler(), MLPClassifier((8,), max_iter=60, random_state=0)], {}),
        (load_breast_cancer, [StandardScaler(), perceptron(8)], {}),
        (load_breast_cancer, [StandardScaler(), LogisticRegression(C=1e6, max_iter=3000)], {}),
        (load_digits, [StandardScaler(), perceptron(12)], {}),
        (load_wine, [StandardScaler(), LogisticRegression()], {}),
        (load_breast_cancer, [StandardScaler(), LogisticRegression()], {"zipmap": False}),
    ],
)
def test_scikit_learn_pipelines_give_their_own_answers(tmp_path, load, steps, options):
    X, y = load(return_X_y=True)
    labels = np.array([f"class {9 - k}" for k in y]) if len(steps) > 1 and not options else 10 * y + 5
    pipeline = make_pipeline(*steps).fit(X, labels)
    net = built(exported(tmp_path, pipeline, X, **options))
    found = hwsim.simulator(net).run(X)
    np.testing.assert_allclose(found["score"], pipeline.predict_proba(X), atol=1e-4)
    np.testing.assert_array_equal(
        np.array(net.decision.labels)[found["winner"]], pipeline.predict(X).astype(str)
    )
    result = hwsim.check(net, X, fold=True)
    assert result.passed, result


def test_a_two_class_logistic_regression_in_float64(tmp_path):
    X, y = load_breast_cancer(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    (tmp_path / "net.onnx").write_bytes(to_onnx(pipeline, X[:1]).SerializeToString())
    found = hwsim.simulator(built(tmp_path / "net.onnx")).run(X)
    np.testing.assert_allclose(found["score"], pipeline.predict_proba(X), atol=1e-9)
    np.testing.assert_array_equal(found["winner"], pipeline.predict(X))


@pytest.mark.parametrize(
    "estimator", [LinearSVC(), RidgeClassifier(), SGDClassifier(random_state=0), Perceptron()]
)
def test_two_class_linear_models(tmp_path, estimator):
    X, y = load_breast_cancer(return_X_y=True)
    X = StandardScaler().fit_transform(X)
    estimator.fit(X, np.where(y, "benign", "malignant"))
    net = built(exported(tmp_path, estimator, X))
    found = hwsim.simulator(net).run(X)
    np.testing.assert_allclose(
        found["score"].reshape(len(X), -1)[:, -1], estimator.decision_function(X), atol=1e-3
    )
    np.testing.assert_array_equal(np.array(net.decision.labels)[found["winner"]], estimator.predict(X))
    result = hwsim.check(net, X, backends=["fixed"])
    assert result.passed, result


DENSE = {
    "logits": lambda: Graph("N", 5).linear(5, 8)("Relu").linear(8, 8)("Relu").linear(8, 3),
    "normalised": lambda: Graph(4, 5)("Sub", np.arange(5.0))("Div", [2.0]).linear(5, 3)("LogSoftmax", axis=1),
    "image": lambda: Graph(4, 1, 2, 3)("Reshape", [4, -1]).linear(6, 4).batch_norm(4)("Tanh").linear(4, 3),
    "leaky": lambda: Graph("N", 5).linear(5, 6)("LeakyRelu", alpha=0.2).linear(6, 6)("Clip", -0.5, 1.0),
    "old": lambda: Graph(1, 5, opset=11).linear(5, 4)("Sigmoid")("Dropout").linear(4, 3)("Softmax"),
    "signal": lambda: Graph("N", 9)("Unsqueeze", [1]).conv(1, 2, 3)("Relu").view_flat().linear(14, 3),
}


@pytest.mark.parametrize("name", DENSE)
def test_dense_nets_score_each_row(tmp_path, name):
    graph = DENSE[name]()
    x = RNG.normal(size=(40, *graph.shape[1:]))
    expected = np.vstack([graph.evaluate(batch) for batch in np.split(x, 10)])
    net = built(graph.save(tmp_path))
    found = hwsim.simulator(net).run(x.reshape(40, -1))
    np.testing.assert_allclose(found["score"], expected, atol=1e-5)
    np.testing.assert_array_equal(found["winner"], expected.argmax(axis=1))
    result = hwsim.check(net, x.reshape(40, -1), fold=True)
    assert result.passed, result


def frames(time=13):
    return Graph("N", 4, time)


CONVOLUTIONAL = {
    "valid": lambda: (
        frames().conv(4, 5, 3)("Relu").conv(5, 3, 3, dilations=[2])("Tanh")("Flatten").linear(21, 3)
    ),
    "padded": lambda: (
        frames().conv(4, 5, 3, pads=[1, 1]).batch_norm(5)("Relu").conv(5, 4, 5, pads=[2, 2])("Relu")
    )("GlobalAveragePool")("Flatten").linear(4, 3)("Softmax", axis=1),
    "strided": lambda: frames().conv(4, 6, 3, group=2, strides=[2])("Relu").view_flat().linear(36, 3),
    "max pool": lambda: (
        frames().conv(4, 3, 3, pads=[1, 1])("Relu")("MaxPool", kernel_shape=[2], strides=[2]).conv(3, 3, 2)
    )("ReduceMax", axes=[2], keepdims=0),
    "average pool": lambda: (
        frames().conv(4, 3, 2, auto_pad="SAME_UPPER")(
            "AveragePool", kernel_shape=[3], strides=[3], pads=[1, 1]
        )
    )("ReduceMean", axes=[-1], keepdims=0),
    "partial pool": lambda: (
        frames().conv(4, 2, 1)("MaxPool", kernel_shape=[3], strides=[3], ceil_mode=1)("Flatten").linear(10, 3)
    ),
    "causal": lambda: (
        frames("T")("Pad", [0, 0, 2, 0, 0, 0]).conv(4, 5, 3)("Relu").conv(5, 3, 2)("Softmax", axis=1)
    ),
    "time first": lambda: (
        Graph(1, 13, 4)("Sub", np.arange(4.0))("Transpose", perm=[0, 2, 1]).conv(4, 3, 3)("Relu")
    )("ReduceMean", axes=[2], keepdims=0),
}


@pytest.mark.parametrize("name", CONVOLUTIONAL)
def test_convolutional_nets_score_the_latest_frames(tmp_path, name):
    graph, x = CONVOLUTIONAL[name](), RNG.normal(size=(20, 4))
    early = 12 if name == "causal" else 0  # it pads for itself, so it has no window to fill
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(12, 0), (0, 0)]), 13, axis=0)
    expected = graph.evaluate(windows.swapaxes(1, 2) if name == "time first" else windows)
    net = built(graph.save(tmp_path))
    found = hwsim.simulator(net).run(np.vstack([-x, x]), [20, 20])["score"][20:]
    np.testing.assert_allclose(found[early:], expected.reshape(20, 3, -1)[early:, :, -1], atol=1e-5)
    result = hwsim.check(net, x, fold=True)
    assert result.passed, result


def test_a_convolution_is_one_column_of_hardware_and_one_for_each_padded_edge(tmp_path):
    for pads, weights in ([0, 0], 4 * 5 * 3), ([1, 1], 4 * 5 * (2 + 3 + 2)):
        graph = frames(50).conv(4, 5, 3, pads=pads)("Relu")("GlobalMaxPool")
        assert hwsim.load(graph.save(tmp_path)).weights == weights


def test_a_free_length_is_asked_for_where_it_matters(tmp_path):
    graph, x = frames("T").conv(4, 3, 3)("Relu")("GlobalAveragePool"), RNG.normal(size=(9, 4))
    with pytest.raises(InputError, match=r"GlobalAveragePool depends on that; .* --frames N"):
        hwsim.load(graph.save(tmp_path))
    found = hwsim.simulator(built(graph.save(tmp_path), frames=9)).run(x)["score"][-1]
    np.testing.assert_allclose(found, graph.evaluate(x.T[None]).ravel(), atol=1e-6)


def test_a_transposed_constant_does_not_move_the_time_axis(tmp_path):
    graph, x = Graph(1, 4, 4)("Transpose", first=np.ones((1, 4, 1)), perm=[0, 2, 1]), RNG.normal(size=(4, 4))
    graph("Mul", graph.last, first="input").conv(4, 3, 2)
    found = hwsim.simulator(built(graph.save(tmp_path))).run(x)["score"][-1]
    np.testing.assert_allclose(found, graph.evaluate(x.T[None])[0, :, -1], atol=1e-6)


def test_a_causal_net_of_free_length_is_right_from_its_first_frame(tmp_path):
    graph = frames("T").conv(4, 5, 3, pads=[2, 0])("Tanh").conv(5, 3, 3, pads=[4, 0], dilations=[2])
    x = RNG.normal(size=(9, 4))
    found = hwsim.simulator(built(graph.save(tmp_path))).run(x)["score"]
    np.testing.assert_allclose(found, graph.evaluate(x.T[None])[0].T, atol=1e-6)


def test_padding_that_no_delay_line_can_follow_needs_the_length(tmp_path):
    graph, x = frames("T").conv(4, 5, 3)("Tanh").conv(5, 3, 3, pads=[2, 0]), RNG.normal(size=(4, 4))
    with pytest.raises(InputError, match=r"padding depends on that; .* --frames N"):
        hwsim.load(graph.save(tmp_path))
    np.savez(tmp_path / "x.npz", X=x)
    found = hwsim.simulator(built(graph.save(tmp_path), data=tmp_path / "x.npz")).run(x)["score"][-1]
    np.testing.assert_allclose(found, graph.evaluate(x.T[None])[0, :, -1], atol=1e-6)


@pytest.mark.parametrize(
    ("operator", "settings", "expected"),
    [
        ("MaxPool", {"kernel_shape": [3], "pads": [1, 1]}, [-1, -1, -2, -3]),
        ("MaxPool", {"kernel_shape": [3], "strides": [2], "auto_pad": "SAME_LOWER"}, [-1, -2]),
        ("AveragePool", {"kernel_shape": [3], "strides": [3], "ceil_mode": 1}, [-2, -4]),
        (
            "AveragePool",
            {"kernel_shape": [3], "strides": [2], "pads": [1, 1], "ceil_mode": 1, "count_include_pad": 1},
            [-1, -3, -2],
        ),
    ],
)
def test_pools_that_onnxs_evaluator_gets_wrong_follow_the_specification(
    tmp_path, operator, settings, expected
):
    graph = Graph("N", 1, 4)(operator, **settings)
    found = hwsim.simulator(built(graph.save(tmp_path))).run([[-1.0, -2, -3, -4]])["score"]
    np.testing.assert_allclose(found, [expected])


def test_old_operator_sets_keep_their_meaning(tmp_path):
    graph = Graph("N", 2, 2, opset=11)(
        "BatchNormalization", [2.0, 1], [0.0, 1], [1.0, 0], [4.0, 1], epsilon=0.0
    )
    found = hwsim.simulator(built(graph("Softmax")("Flatten").save(tmp_path))).run([[1.0, 2, 1, 2]])["score"]
    np.testing.assert_allclose(found, [np.exp([0, 1, 2, 3]) / np.exp([0, 1, 2, 3]).sum()])


@pytest.mark.parametrize(
    ("graph", "node"),
    [
        (lambda: Graph("N", 3).linear(3, 1)("Softmax", axis=0)("Neg"), "Softmax '/1/"),
        (lambda: Graph(40, 3).linear(3, 1)("LogSoftmax", axis=0), "LogSoftmax '/1/"),
        (lambda: Graph("N", 3, kind=onnx.TensorProto.INT64)("Add", [1])("Div", [4])("Neg"), "Div '/1/"),
        (lambda: Graph("N", 3, kind=onnx.TensorProto.UINT8)("Sub", np.uint8([9])), "Sub '/0/"),
    ],
)
def test_a_graph_that_would_compute_something_else_is_refused(tmp_path, graph, node):
    with pytest.raises(InputError, match=f"cannot reproduce {node}.* the graph gives"):
        hwsim.load(graph().save(tmp_path))


@pytest.mark.parametrize("graph", [DENSE["logits"], CONVOLUTIONAL["padded"], CONVOLUTIONAL["causal"]])
def test_a_fault_in_the_importer_is_caught_at_its_node(tmp_path, monkeypatch, graph):
    monkeypatch.setitem(operators._FUNCTIONS, "Relu", "tanh")
    first = next(node for node in graph().nodes if node.op_type == "Relu")
    with pytest.raises(InputError, match=f"cannot reproduce Relu '{first.output[0]}'"):
        hwsim.load(graph().save(tmp_path))


def test_wrong_labels_are_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(operators, "_texts", lambda labels: tuple(map(str, labels))[::-1])
    with pytest.raises(InputError, match=r"ArgMax .* gives the label"):
        hwsim.load(Graph("N", 3).linear(3, 4)("ArgMax", axis=1).save(tmp_path))


def test_an_output_with_time_first_gives_its_last_step(tmp_path):
    graph, x = (
        frames("T").conv(4, 5, 3)("Transpose", perm=[0, 2, 1])("MatMul", np.eye(5, 3)),
        RNG.normal(size=(9, 4)),
    )
    found = hwsim.simulator(built(graph.save(tmp_path))).run(x)["score"]
    np.testing.assert_allclose(found[2:], graph.evaluate(x.T[None])[0], atol=1e-6)


def test_one_output_decides_by_its_sign(tmp_path):
    graph, x = Graph("N", 3).linear(3, 1)("Sigmoid"), RNG.normal(size=(30, 3))
    found = hwsim.simulator(built(graph.save(tmp_path)), "fixed").run(x)
    np.testing.assert_array_equal(found["winner"], graph.evaluate(x)[:, 0] > 0.5)


def test_weights_may_lie_in_a_second_file(tmp_path):
    graph, path, x = DENSE["logits"](), tmp_path / "net.onnx", RNG.normal(size=(3, 5))
    onnx.save(graph.model(), path, save_as_external_data=True, location="net.onnx.data", size_threshold=0)
    np.testing.assert_allclose(hwsim.simulator(built(path)).run(x)["score"], graph.evaluate(x), atol=1e-5)
    (tmp_path / "net.onnx.data").unlink()
    with pytest.raises(InputError, match=r"net\.onnx\.data"):
        hwsim.load(path)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (lambda: Graph(1, 3).linear(3, 3)("Erf")("Sin"), "'Erf' at node '/1/Erf.*, 'Sin' at node '/2/Sin"),
        (lambda: Graph(1, 3).linear(3, 3)("Div", "input"), "Div '/1/.* dividing by a value"),
        (lambda: Graph(1, 1, 5, 5)("Conv", np.ones((2, 1, 6, 3))), r"Conv .* spans \[6, 3\]"),
        (lambda: Graph(1, 3).linear(4, 3), r"Gemm .* are \[3, 4\], for 3 inputs"),
        (lambda: Graph(1, 3)("QuantizeLinear", 0.1)("Relu"), "Relu .* a quantiser's codes"),
        (lambda: Graph(1, 3)("Cast", to=onnx.TensorProto.INT64), "Cast .* not supported"),
        (lambda: Graph(1, 3)("Sqrt"), "Sqrt .* not supported"),
        (lambda: Graph(1, 3)("Gather", "input", first=np.eye(3)), "Gather .* first input"),
        (lambda: Graph(1, 3)("Reshape", [7, 7]), "Reshape .* not valid"),
        (lambda: Graph(1, "F")("Relu"), "how many features .* --time-axis 1"),
        (
            lambda: Graph(5, 1, 3).recurrent("RNN", 3, 2, activations=["Relu"]),
            "RNN .* any activation but Tanh",
        ),
        (
            lambda: frames("T").conv(4, 2, 3)("Reshape", [0, 2, -1])("GlobalMaxPool"),
            "its GlobalMaxPool depends",
        ),
        (lambda: Graph(1, 3)("Mul", [np.nan]), "must be finite"),
        (lambda: frames("T").conv(4, 2, 3)("Gather", 0, axis=2), "its output depends on that"),
        (lambda: Graph(1, 3, 4)("Relu"), r"output has the shape \[1, 3, 4\]"),
        (lambda: frames(10**6).conv(4, 2, 3), "more than the limit"),
    ],
)
def test_what_cannot_be_built_is_refused_by_name(tmp_path, graph, message):
    with pytest.raises(InputError, match=message):
        hwsim.load(graph().save(tmp_path))


def test_a_forest_is_refused_by_name(tmp_path):
    X, y = load_iris(return_X_y=True)
    with pytest.raises(InputError, match="unsupported operator 'TreeEnsemble"):
        hwsim.load(exported(tmp_path, RandomForestClassifier(2).fit(X, y), X))


@pytest.mark.parametrize("kept", [0, 40])
def test_a_cut_file_is_refused(tmp_path, kept):
    path = DENSE["logits"]().save(tmp_path)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="not a readable ONNX file"):
        hwsim.load(path)


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    path = DENSE["logits"]().save(tmp_path)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ToolError, match=r"install '\.\[onnx\]'"):
        hwsim.load(path)
