"""Converts the upstream model files to the ONNX graphs and the token table that Moonkeep runs."""

import json
from pathlib import Path

import msgspec
import numpy as np
import onnx  # Also registers bfloat16, the weights' dtype, with numpy.
from onnx.external_data_helper import set_external_data
from safetensors.numpy import load_file

from moonkeep.recall.model import manifest
from moonkeep.recall.model.graph import build_encoder_graph, build_scan_graph
from moonkeep.recall.model.token_table import write_token_table


def convert_model(source_directory: Path, output_directory: Path) -> None:
    config = json.loads((source_directory / manifest.CONFIG.name).read_bytes())
    tokenizer = json.loads((source_directory / manifest.TOKENIZER.name).read_bytes())
    weights = load_file(source_directory / manifest.WEIGHTS.name)
    embeddings = weights.pop("embeddings.tok_embeddings.weight")

    write_token_table(output_directory / manifest.TOKEN_TABLE, tokenizer["model"]["vocab"], embeddings)
    graph = build_encoder_graph(config, {name: weight.astype(np.float32) for name, weight in weights.items()})
    # onnxruntime repacks externally stored matrices without a copy. An inline matrix would leave a copy on
    # the heap.
    for tensor in graph.graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT8:
            set_external_data(tensor, manifest.GRAPH_WEIGHTS)
    onnx.save(graph, str(output_directory / manifest.GRAPH))
    onnx.save(build_scan_graph(), output_directory / manifest.SCAN_GRAPH)

    model_manifest = manifest.ModelManifest(
        model=manifest.MODEL_ID,
        word_pattern=tokenizer["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"],
        first_token=config["cls_token_id"],
        last_token=config["sep_token_id"],
        checksums={name: manifest.compute_checksum(output_directory / name) for name in manifest.BUILT_FILES},
    )
    (output_directory / manifest.MANIFEST).write_bytes(msgspec.json.encode(model_manifest))
