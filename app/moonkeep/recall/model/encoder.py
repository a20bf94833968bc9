"""Encodes text as a unit vector with onnxruntime."""

import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
import onnxruntime

from moonkeep.recall.arrays import Floats, Integers
from moonkeep.recall.model import manifest
from moonkeep.recall.model.token_table import TokenTable

# Bounds the text that is tokenized. Ordinary text averages fewer characters per token.
_MAX_CHARS_PER_TOKEN = 8
_MAX_CACHED_VECTORS = 8


def _open_session(graph_path: Path, thread_count: int) -> onnxruntime.InferenceSession:
    # Covers Windows event tracing, which ignores the ORT_DISABLE_TELEMETRY that `moonkeep.recall` sets.
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    # On a busy machine, a thread that spins would double the time.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph_path, options, providers=["CPUExecutionProvider"])


@dataclass
class _CacheEntry:
    # Held while the vector is computed, so that a second thread waits for it instead of repeating the work.
    lock: threading.Lock = field(default_factory=threading.Lock)
    vector: Floats | None = None


class Encoder:
    """Thread-safe. Texts are never batched, so a vector depends only on its own text."""

    def __init__(
        self, model_directory: Path, model_manifest: manifest.ModelManifest, thread_count: int = 1
    ) -> None:
        self._manifest, self._graph_path = model_manifest, model_directory / manifest.GRAPH
        self._session = _open_session(self._graph_path, thread_count)
        self._scan_session = _open_session(model_directory / manifest.SCAN_GRAPH, 1)
        self._token_table = TokenTable(model_directory / manifest.TOKEN_TABLE, model_manifest.word_pattern)
        self._prefetcher = ThreadPoolExecutor(1, "prefetch")
        # `recall.why` ranks one text three times, and a search is repeated for each page and filter.
        self._get_cache_entry = lru_cache(_MAX_CACHED_VECTORS)(lambda _token_ids: _CacheEntry())

    def set_thread_count(self, thread_count: int) -> None:
        """Load the graph again, since onnxruntime fixes the count for each session."""
        self._session = _open_session(self._graph_path, thread_count)

    def encode_text(
        self, text: str, head_tokens: int = manifest.MAX_TOKENS - 2, tail_tokens: int = 0
    ) -> Floats:
        """Return the unit vector of `text`, truncated to its first `head_tokens` and last `tail_tokens`."""
        if len(text) > (head_tokens + tail_tokens) * _MAX_CHARS_PER_TOKEN:
            text = (
                text[: head_tokens * _MAX_CHARS_PER_TOKEN]
                + text[len(text) - tail_tokens * _MAX_CHARS_PER_TOKEN :]
            )
        text_ids = self._token_table.tokenize_text(text)
        del text_ids[head_tokens : max(len(text_ids) - tail_tokens, 0)]
        token_ids = (self._manifest.first_token, *text_ids, self._manifest.last_token)
        entry = self._get_cache_entry(token_ids)
        with entry.lock:
            if entry.vector is None:
                entry.vector = self._encode_tokens(token_ids)
            return entry.vector

    def prefetch_vectors(self, texts: Iterable[str], head_tokens: int, tail_tokens: int) -> None:
        """Start to encode `texts` on another thread, for the next calls of `encode_text`."""
        for text in texts:
            self._prefetcher.submit(self.encode_text, text, head_tokens, tail_tokens)

    def scan_blocks(self, query_codes: Integers, blocks: Integers) -> Integers:
        """Return the dot product of the single row of `query_codes` with each column of each block."""
        outputs: list[Integers] = self._scan_session.run(None, {"stored": blocks, "wanted": query_codes})
        return outputs[0].ravel()

    def close(self) -> None:
        self._prefetcher.shutdown()
        self._token_table.close()

    def _encode_tokens(self, token_ids: tuple[int, ...]) -> Floats:
        embeddings = self._token_table.read_embeddings(token_ids)
        vector: Floats = self._session.run(None, {"tokens": embeddings[None]})[0].ravel()
        vector /= np.linalg.norm(vector)
        vector.flags.writeable = False
        return vector
