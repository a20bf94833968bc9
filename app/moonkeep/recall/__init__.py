"""Keyword and semantic retrieval of memories."""

import os

# The matrix products here take microseconds. OpenBLAS's thread pool would spin after each one, and stall on a
# busy machine.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Without this, importing onnxruntime stores a device id and starts uploading telemetry. It is read once, at
# import, and this package is initialized before any module that imports onnxruntime.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
