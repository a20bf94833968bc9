"""ModernBERT as an ONNX graph on 8-bit integers.

Integer products are twice as fast as any more precise form, but outlier activations destroy their
precision. Two exact rewrites restore it: the residual stream is kept in a randomly rotated basis, which
spreads those activations over all dimensions, and each token is scaled alone before the MLP's output.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from moonkeep.recall.arrays import Floats
from moonkeep.recall.model.manifest import DIMENSIONS, MAX_QUANTIZED_VALUE, MAX_TOKENS

_ORT_DOMAIN = "com.microsoft"


class _GraphBuilder:
    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def add_constant(self, value: ArrayLike, dtype: type = np.float32) -> str:
        name = f"c{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def add_node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        self._nodes.append(helper.make_node(op_type, inputs, [name := f"n{len(self._nodes)}"], **attributes))
        return name

    def add_split(self, value: str, count: int) -> list[str]:
        names = [f"{value}.{part}" for part in range(count)]
        self._nodes.append(helper.make_node("Split", [value], names, axis=2, num_outputs=count))
        return names

    def add_linear(self, value: str, weight: Floats) -> str:
        scales = np.abs(weight).max(axis=1) / MAX_QUANTIZED_VALUE
        integers = self.add_constant(np.rint(weight.T / scales), np.int8)
        return self.add_node(
            "DynamicQuantizeMatMul", value, integers, self.add_constant(scales), domain=_ORT_DOMAIN
        )

    def make_model(self, inputs: list[ValueInfoProto], output: str, output_type: int) -> ModelProto:
        outputs = [helper.make_tensor_value_info(output, output_type, None)]
        graph = helper.make_graph(self._nodes, "moonkeep", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_ORT_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


class _EncoderBuilder(_GraphBuilder):
    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Floats]) -> None:
        super().__init__()
        self._config, self._weights = config, weights
        # RandomState's stream is frozen across numpy releases.
        self._rotation = np.linalg.qr(np.random.RandomState(0).randn(DIMENSIONS, DIMENSIONS))[0]
        # Every input to the residual stream is centered, so each layer norm becomes a rotation-invariant RMS
        # norm.
        self._centered_rotation = self._rotation - self._rotation.mean(axis=0)
        self._zero, self._one = self.add_constant([0], np.int64), self.add_constant([1], np.int64)
        self._global_angles = self._add_rotary_tables(config["global_rope_theta"])
        self._local_angles = self._add_rotary_tables(config["local_rope_theta"])

    def build_model(self) -> ModelProto:
        gain = self.add_constant(self._weights["embeddings.norm.weight"])
        embeddings = self.add_node("LayerNormalization", "tokens", gain, epsilon=self._config["norm_eps"])
        residual = self.add_node("MatMul", embeddings, self.add_constant(self._centered_rotation))
        attention_mask = self._add_local_attention_mask()
        for layer in range(self._config["num_hidden_layers"]):
            # The first layer reads the embeddings with no norm of its own.
            normed = (
                self._add_rms_norm(residual)
                if layer
                else self.add_node("MatMul", embeddings, self.add_constant(self._rotation))
            )
            residual = self._add_mlp(layer, self._add_attention(layer, residual, normed, attention_mask))
        final_projection = self.add_constant(self._rotation.T * self._weights["final_norm.weight"])
        tokens = helper.make_tensor_value_info("tokens", TensorProto.FLOAT, [1, "length", DIMENSIONS])
        return self.make_model(
            [tokens],
            self.add_node("MatMul", self._add_rms_norm(residual), final_projection),
            TensorProto.FLOAT,
        )

    def _add_attention(self, layer: int, residual: str, normed: str, attention_mask: str) -> str:
        head_attributes = {"num_heads": self._config["num_attention_heads"], "domain": _ORT_DOMAIN}
        is_local = layer % self._config["global_attn_every_n_layers"] != 0
        queries, keys, values = self.add_split(
            self._add_input_projection(normed, layer, "attn.Wqkv", "attn_norm"), 3
        )
        if layer == self._config["num_hidden_layers"] - 1:
            # Only the first token's output is the vector.
            queries, residual = (
                self.add_node("Slice", x, self._zero, self._one, self._one) for x in (queries, residual)
            )
            attention_mask = self.add_node(
                "Slice", attention_mask, self._zero, self._one, self.add_constant([2], np.int64)
            )
        angles = self._local_angles if is_local else self._global_angles
        queries, keys = (
            self.add_node("RotaryEmbedding", x, self._zero, *angles, **head_attributes)
            for x in (queries, keys)
        )
        bias = ("", "", attention_mask) if is_local else ()
        attended = self.add_node("MultiHeadAttention", queries, keys, values, *bias, **head_attributes)
        return self.add_node("Add", residual, self._add_output_projection(attended, layer, "attn.Wo"))

    def _add_mlp(self, layer: int, residual: str) -> str:
        inputs, gates = self.add_split(
            self._add_input_projection(self._add_rms_norm(residual), layer, "mlp.Wi", "mlp_norm"), 2
        )
        # With alpha 1, QuickGelu is SiLU.
        hidden = self.add_node(
            "Mul", self.add_node("QuickGelu", inputs, alpha=1.0, domain=_ORT_DOMAIN), gates
        )
        peaks = self.add_node("ReduceMax", self.add_node("Abs", hidden), self.add_constant([2], np.int64))
        output = self._add_output_projection(self.add_node("Div", hidden, peaks), layer, "mlp.Wo")
        return self.add_node("Add", residual, self.add_node("Mul", output, peaks))

    def _add_input_projection(self, normed: str, layer: int, matrix: str, norm: str) -> str:
        gain = self._weights.get(f"layers.{layer}.{norm}.weight", 1.0)
        return self.add_linear(
            normed, self._weights[f"layers.{layer}.{matrix}.weight"] * gain @ self._rotation
        )

    def _add_output_projection(self, value: str, layer: int, matrix: str) -> str:
        return self.add_linear(
            value, self._centered_rotation.T @ self._weights[f"layers.{layer}.{matrix}.weight"]
        )

    def _add_rms_norm(self, residual: str) -> str:
        ones = self.add_constant(np.ones(DIMENSIONS))
        return self.add_node(
            "SimplifiedLayerNormalization", residual, ones, epsilon=self._config["norm_eps"], axis=-1
        )

    def _add_rotary_tables(self, theta: float) -> tuple[str, str]:
        width = DIMENSIONS // self._config["num_attention_heads"]
        angles = np.outer(np.arange(MAX_TOKENS), theta ** -(np.arange(0, width, 2) / width))
        return self.add_constant(np.cos(angles)), self.add_constant(np.sin(angles))

    def _add_local_attention_mask(self) -> str:
        positions = np.arange(MAX_TOKENS)
        is_outside_window = np.abs(positions - positions[:, None]) > self._config["local_attention"] // 2
        length = self.add_node("Shape", "tokens", start=1, end=2)
        return self.add_node(
            "Slice",
            self.add_constant(is_outside_window[None, None] * -1e9),
            self.add_constant([0, 0], np.int64),
            self.add_node("Concat", length, length, axis=0),
            self.add_constant([2, 3], np.int64),
        )


def build_encoder_graph(config: Mapping[str, Any], weights: Mapping[str, Floats]) -> ModelProto:
    """Return the graph that maps one text's token embeddings to its vector."""
    return _EncoderBuilder(config, weights).build_model()


def build_scan_graph() -> ModelProto:
    """Return the graph for dot products of 8-bit vectors, for which numpy has no fast routine.

    The input names `wanted` (the query) and `stored` (the blocks) are part of the installed model's format.
    """
    graph = _GraphBuilder()
    inputs = [
        helper.make_tensor_value_info("wanted", TensorProto.UINT8, [1, DIMENSIONS]),
        helper.make_tensor_value_info("stored", TensorProto.INT8, ["blocks", DIMENSIONS, "columns"]),
    ]
    products = graph.add_node("MatMulInteger", "wanted", "stored")
    return graph.make_model(inputs, products, TensorProto.INT32)
