"""A graph as an ONNX model. Every array but a constant gains a first axis, for the batch."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from gym_features.exporting.graph import Array, compact

_OPSET, _IR_VERSION = 18, 8
_OPERATORS = {
    **{"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "remainder": "Mod"},
    **{"less": "Less", "less_equal": "LessOrEqual", "greater_equal": "GreaterOrEqual"},
    **{"equal": "Equal", "bitwise_and": "And", "bitwise_or": "Or", "bitwise_xor": "BitwiseXor"},
    **{"negative": "Neg", "invert": "Not", "absolute": "Abs", "minimum": "Min", "maximum": "Max"},
    **{"power": "Pow", "floor": "Floor", "rint": "Round", "sqrt": "Sqrt", "exp": "Exp"},
    **{"cos": "Cos", "tanh": "Tanh", "where": "Where", "matmul": "MatMul"},
}
_REDUCTIONS = {"prod": "ReduceProd", "max": "ReduceMax"}


def onnx_model(steps: list[Array], description: list[str]) -> bytes:
    writer = _Writer()
    for step in steps:
        writer.names[step] = writer.write(step)
    ends = {step.name: step.size for step in steps if step.name in ("observation", "action")}
    writer.write(Array("reshape", steps[-1].example.ravel(), steps[-1]))
    writer.nodes[-1].output[0] = "action"
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["batch", ends[name]])]
        for name in ("observation", "action")
    )
    model = helper.make_model(
        helper.make_graph(writer.nodes, "policy", inputs, outputs, writer.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="gym-features",
        doc_string="\n".join(description).encode(errors="backslashreplace").decode(),
    )
    return model.SerializeToString()


class _Writer:
    """Runtimes have few operators for uint64, so int64 stands in: it has the same bits."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.names: dict[Array, str] = {}

    def write(self, step: Array) -> str:
        """Add what computes `step`, and give the name of the result."""
        inputs, axis = [self.names[operand] for operand in step.operands], step.axis + 1
        dtype = np.dtype(np.int64) if step.dtype == np.uint64 else step.dtype
        match step.operation:
            case "observation":
                return step.name
            case "constant":
                return self._cast(self._constant(compact(step.example.astype(dtype))), dtype)
            case "cast":
                return self._cast(inputs[0], dtype)
            case "square":
                return self._node("Mul", *inputs, *inputs)
            case "reshape":
                return self._node("Reshape", *inputs, [-1, *step.shape])
            case "concatenate":
                return self._node("Concat", *inputs, axis=1)
            case "take" if any(operand.is_constant for operand in step.operands):
                return self._node("Gather", *inputs, axis=int(step.operands[1].is_constant))
            case "take":
                rows = self._node("Unsqueeze", inputs[1], [-1])
                return self._node("GatherND", inputs[0], rows, batch_dims=1)
            case "right_shift":
                unsigned = (self._cast(each, np.dtype(np.uint64)) for each in inputs)
                return self._cast(self._node("BitShift", *unsigned, direction="RIGHT"), dtype)
            case "sum":  # ReduceSum may add in any order, and so break a tie
                if step.initial:
                    initial = np.array(step.initial, dtype)
                    inputs = [self._node("Pad", *inputs, [1, 0], initial, [axis])]
                return self._node("Gather", self._node("CumSum", *inputs, axis), -1, axis=axis)
            case "argmax":
                return self._node("ArgMax", *inputs, axis=axis, keepdims=0)
            case "prod" | "max":
                return self._node(_REDUCTIONS[step.operation], *inputs, [axis], keepdims=0)
        return self._node(_OPERATORS[step.operation], *inputs)

    def _node(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        result = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, value: ArrayLike) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _cast(self, name: str, dtype: np.dtype) -> str:
        return self._node("Cast", name, to=helper.np_dtype_to_tensor_dtype(dtype))
