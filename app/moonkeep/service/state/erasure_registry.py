"""The registry of stores, besides memory.json and the change log, that may hold a memory's text."""

from collections.abc import Callable, Collection
from typing import NamedTuple, Protocol

from moonkeep.common.jobs import Job
from moonkeep.core.quotes import QuoteMatcher


class ErasedMemories(NamedTuple):
    ids: Collection[str]
    # The content of every version of these memories.
    contents: Collection[str]
    quotes: QuoteMatcher


class TextStore(Protocol):
    def scrub_erased(self, erased: ErasedMemories) -> Job[None] | None:
        """Delete everything that holds or quotes the text of the `erased` memories, at once or as a job."""


class ErasureRegistry:
    """A class that stores memory text, prompts or titles must register itself in its constructor."""

    def __init__(self) -> None:
        self._stores: list[TextStore] = []
        self._job_factories: list[Callable[[], Job[None]]] = []

    def register_store(self, store: TextStore) -> None:
        self._stores.append(store)

    def register_job(self, create_job: Callable[[], Job[None]]) -> None:
        """Add a job that rewrites files outside the home from the store. It runs last."""
        self._job_factories.append(create_job)

    def scrub_stores(self, memory_ids: Collection[str], contents: Collection[str]) -> Job[None]:
        erased = ErasedMemories(memory_ids, contents, QuoteMatcher())
        yield from erased.quotes.add_texts(contents)
        for store in self._stores:
            yield from store.scrub_erased(erased) or ()
            yield None

    def run_jobs(self) -> Job[None]:
        for create_job in self._job_factories:
            yield from create_job()
