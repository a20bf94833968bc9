"""Loads the encoder and computes each row's vector on a background thread."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from moonkeep.common.heap import trim_heap
from moonkeep.common.i18n import tr
from moonkeep.recall import generic
from moonkeep.recall.arrays import Floats
from moonkeep.recall.encoding_queue import EncodingQueue
from moonkeep.recall.model import manifest
from moonkeep.recall.rows import RowTable, get_indexed_text
from moonkeep.recall.vector_cache import VectorCache, open_vector_cache, purge_vector_cache
from moonkeep.recall.vectors import VectorTable, quantize_vector

if TYPE_CHECKING:
    from moonkeep.recall.model.encoder import Encoder

logger = logging.getLogger(__name__)
_PROGRESS_INTERVAL_SECONDS = 0.5
# The second thread saves a third of the time.
_THREAD_COUNT = 2


class SemanticModel(NamedTuple):
    encoder: Encoder
    vectors: VectorTable
    generic_vectors: Floats
    generic_centroid: Floats
    queue: EncodingQueue


class SemanticIndex:
    """`model` is None while it loads, and after a failure."""

    def __init__(
        self,
        rows: RowTable,
        cache_directory: Path,
        model_directory: Path,
        on_progress: Callable[[], None],
        on_error: Callable[[str], None],
    ) -> None:
        self.model: SemanticModel | None = None
        self.has_failed = False
        self._rows, self._cache_directory, self._model_directory = rows, cache_directory, model_directory
        self._on_progress, self._on_error = on_progress, on_error
        self._cache = open_vector_cache(cache_directory)
        self._vectors = VectorTable(len(rows))
        self._initial_row_count = len(rows)
        self.queue = EncodingQueue(on_progress)
        self._is_cache_closed, self._last_progress_time = False, 0.0
        self._cache_lock = threading.RLock()
        self._thread = threading.Thread(target=self._run_indexer, name="encoder", daemon=True)
        self._thread.start()

    def enqueue_last_row(self) -> None:
        """Queue the row that was just appended for encoding."""
        self._vectors.append_row()
        self.queue.add_row(len(self._rows) - 1)

    def purge_cache(self) -> None:
        """May run on any thread, also after `close`."""
        with self._cache_lock:
            if self._is_cache_closed:
                purge_vector_cache(self._cache_directory, self._rows.get_live_keys())
            else:
                self._cache.retain_keys(self._rows.get_live_keys())

    def close(self) -> None:
        self.queue.close()
        self._thread.join()
        with self._cache_lock:
            self._is_cache_closed = True
            self._cache.close()

    def _run_indexer(self) -> None:
        start_time = time.monotonic()
        try:
            model_manifest = manifest.load_verified_manifest(self._model_directory)
            from moonkeep.recall.model.encoder import Encoder  # slow to import, and large

            with closing(Encoder(self._model_directory, model_manifest, _THREAD_COUNT)) as encoder:
                generic_vectors = self._load_generic_vectors(encoder)
                self._read_cache()
                self.model = SemanticModel(
                    encoder, self._vectors, generic_vectors, generic_vectors.mean(axis=0), self.queue
                )
                logger.info("Loaded the model; %d rows need a vector", len(self.queue))
                logger.debug("Loading the model took %.0f ms", (time.monotonic() - start_time) * 1000)
                self._encode_pending_rows(encoder)
        except manifest.CorruptModelError as error:
            logger.warning("The model in %s failed verification: %s", self._model_directory, error)
            self._report_failure(tr("its files are corrupt or outdated ({detail})", detail=error))
        except Exception as error:  # ONNX Runtime's errors share no base class
            logger.exception("The encoder failed")
            self._report_failure(str(error))

    def _report_failure(self, cause: str) -> None:
        self.model, self.has_failed = None, True
        self.queue.close()
        message = tr(
            "Recall uses keywords only, because the model cannot run: {cause}. "
            "Repair it with: moonkeep model install",
            cause=cause,
        )
        self._on_error(message)
        self._on_progress()

    def _load_generic_vectors(self, encoder: Encoder) -> Floats:
        with closing(VectorCache(self._cache_directory / "generic.bin", "\n".join(generic.PROMPTS))) as cache:
            frames = list(cache.read_records())
            if sum(map(len, frames)) != len(generic.PROMPTS):
                frames = [
                    np.concatenate(
                        [quantize_vector(0, encoder.encode_text(text)) for text in generic.PROMPTS]
                    )
                ]
                cache.retain_keys(np.empty(0, np.uint64))
                cache.add_records(frames[0])
        vectors: Floats = frames[0]["codes"] * frames[0]["scale"][:, None]
        return vectors

    def _read_cache(self) -> None:
        keys, first_rows, key_index_by_row = np.unique(
            self._rows.keys.values[: self._initial_row_count], return_index=True, return_inverse=True
        )
        with self._cache_lock:
            has_stale_records = False
            for records in self._cache.read_records():
                key_indexes = np.searchsorted(keys, records["key"])
                is_known = key_indexes < len(keys)
                is_known[is_known] = keys[key_indexes[is_known]] == records["key"][is_known]
                self._vectors.set_rows(
                    first_rows[key_indexes[is_known]], records["codes"][is_known], records["scale"][is_known]
                )
                has_stale_records |= not is_known.all()
            duplicate_rows = np.flatnonzero(
                first_rows[key_index_by_row] != np.arange(self._initial_row_count)
            )
            self._vectors.copy_rows(first_rows[key_index_by_row[duplicate_rows]], duplicate_rows)
            if has_stale_records or self._cache.is_corrupt:
                self.purge_cache()
        self.queue.add_initial_rows(
            np.flatnonzero(~self._vectors.get_encoded_mask()[: self._initial_row_count]).tolist()
        )

    def _encode_pending_rows(self, encoder: Encoder) -> None:
        while (row := self.queue.pop_row()) is not None:
            self._encode_row(encoder, row)
            if self.queue.has_backlog:
                # This may take minutes, so it leaves the other cores to the user's programs.
                self._set_thread_count(encoder, 1)
                while len(self.queue) > 1:
                    if (row := self.queue.pop_row()) is None:
                        return
                    self._encode_row(encoder, row)
                    trim_heap()  # otherwise the activations spread over the pages of the freed session
                self._set_thread_count(encoder, _THREAD_COUNT)

    def _set_thread_count(self, encoder: Encoder, thread_count: int) -> None:
        if manifest.is_model_valid(self._model_directory):  # its files may have been deleted or replaced
            encoder.set_thread_count(thread_count)
            trim_heap()

    def _encode_row(self, encoder: Encoder, row: int) -> None:
        if memory := self._rows.memories[row]:
            record = quantize_vector(
                int(self._rows.keys.values[row]), encoder.encode_text(get_indexed_text(memory))
            )
            self._vectors.set_rows(np.array([row]), record["codes"], record["scale"])
        with self._cache_lock:
            if self._rows.memories[row]:  # None if it was erased, perhaps during encoding
                self._cache.add_records(record)
            if len(self.queue) == 1:
                self._cache.flush()
        if time.monotonic() - self._last_progress_time > _PROGRESS_INTERVAL_SECONDS:
            self._last_progress_time = time.monotonic()
            self._on_progress()
