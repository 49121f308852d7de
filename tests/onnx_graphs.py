"""ONNX graphs in the shapes that PyTorch's exporters write, built without PyTorch."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import hwsim


def built(path, **options):
    return hwsim.networks.build(hwsim.load(path, **options))


class Graph:
    """Each call adds a node that takes the last one's output, and then the given constants."""

    def __init__(self, *shape, opset=17, kind=TensorProto.FLOAT):
        self.shape, self.opset, self.kind, self.last = shape, opset, kind, "input"
        self.nodes, self.stored, self.rng = [], [], np.random.default_rng(0)

    def __call__(self, operator, *others, first=None, outputs=1, **attributes):
        inputs = [self.last if first is None else first, *others]
        self.last = f"/{len(self.nodes)}/{operator}_output_0"
        results = [f"{self.last[:-1]}{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(operator, list(map(self._named, inputs)), results, **attributes))
        return self

    def _named(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.stored.append(numpy_helper.from_array(array, f"constant{len(self.stored)}"))
        return self.stored[-1].name

    def _weights(self, *shape):
        return self.rng.normal(0, np.prod(shape[1:]) ** -0.5, shape), self.rng.normal(0, 0.2, shape[0])

    def linear(self, inputs, outputs):
        return self("Gemm", *self._weights(outputs, inputs), alpha=1.0, beta=1.0, transB=1)

    def conv(self, inputs, outputs, width, group=1, **attributes):
        weights = self._weights(outputs, inputs // group, width)
        return self("Conv", *weights, kernel_shape=[width], group=group, **attributes)

    def recurrent(self, operator, inputs, size, *more, direction="forward", **attributes):
        """From [steps, batch, inputs] to [steps, directions, batch, size]."""
        rows, ways = size * {"RNN": 1, "GRU": 3, "LSTM": 4}[operator], 1 + (direction == "bidirectional")
        weights = (
            self.rng.normal(0, 0.5, (ways, *shape)) for shape in [(rows, inputs), (rows, size), (2 * rows,)]
        )
        return self(operator, *weights, *more, hidden_size=size, direction=direction, **attributes)

    def batch_norm(self, size):
        return self("BatchNormalization", *self.rng.uniform(0.5, 1.5, (4, size)))

    def view_flat(self):
        """`x.view(x.size(0), -1)`."""
        x = self.last
        self("Shape")("Gather", 0, axis=0)("Unsqueeze", [0])("Concat", [-1], axis=0)
        return self("Reshape", self.last, first=x)

    def model(self):
        ends = [
            [helper.make_tensor_value_info(name, self.kind, shape)]
            for name, shape in [("input", self.shape), (self.last, None)]
        ]
        graph = helper.make_graph(self.nodes, "main_graph", *ends, self.stored)
        return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", self.opset)])

    def save(self, folder):
        (folder / "net.onnx").write_bytes(self.model().SerializeToString())
        return folder / "net.onnx"

    def evaluate(self, x):
        return ReferenceEvaluator(self.model()).run(None, {"input": x.astype(np.float32)})[0]

    def in_onnxruntime(self, x):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(self.model().SerializeToString(), options)
        return session.run(None, {"input": x.astype(np.float32)})[0]
