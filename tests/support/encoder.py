"""The real model, downloaded once per machine, and recall engines for tests."""

import itertools
import os
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from moonkeep.core.memory import Memory
from moonkeep.core.memory_filter import MemoryFilter
from moonkeep.core.steps import Step
from moonkeep.recall.engine import RecallEngine
from moonkeep.recall.model import manifest
from moonkeep.recall.turn import TurnEvidence
from tests.support.waiting import wait_until

NOW = datetime(2026, 6, 15, 12, tzinfo=UTC)
DOWNLOAD_DIRECTORY = Path(os.environ.get("MOONKEEP_TEST_MODELS") or user_cache_path("moonkeep-tests"))
_id_counter = itertools.count()


@cache
def download_source_files():
    """Return the directory of the upstream model files, downloading any that is missing."""
    from huggingface_hub import hf_hub_download

    directory = DOWNLOAD_DIRECTORY / manifest.REVISION
    for file in manifest.SOURCE_FILES:
        if not (directory / file.name).exists():
            hf_hub_download(manifest.REPOSITORY, file.name, revision=manifest.REVISION, local_dir=directory)
    return directory


@cache
def get_model_directory():
    """Return a shared `MOONKEEP_MODEL_DIR`, installing the model if needed. Tests must not modify it."""
    from moonkeep.recall.model.install import install_model

    install_model(DOWNLOAD_DIRECTORY / "model", download_source_files(), None, print)
    return DOWNLOAD_DIRECTORY / "model"


def make_memory(content, **fields):
    return Memory(
        **{"id": f"{next(_id_counter):08}", "created_at": NOW, "updated_at": NOW, **fields}, content=content
    )


@contextmanager
def open_engine(cache_directory, memories, model_directory=None, errors=None, timeout=170):
    """Yield an engine that has finished indexing. Without `model_directory` it uses keywords only."""
    on_error = print if errors is None else errors.append
    with closing(
        RecallEngine(cache_directory, model_directory or cache_directory / "no-model", lambda: None, on_error)
    ) as engine:
        engine.load_memories(memories)
        engine.set_semantic_enabled(True)
        wait_until(lambda: engine.semantic_state != "indexing", timeout=timeout)
        yield engine


def recall_prompt(engine, text, memory_filter=None, limit=5):
    """Return the hits for `text` as the prompt of a new turn."""
    return engine.recall_step(
        TurnEvidence(), Step("prompt", text), memory_filter or MemoryFilter(), limit, NOW
    )
