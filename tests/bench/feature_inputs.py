"""The inputs that `all_features` gives to each interface."""

import itertools
import statistics
from collections import defaultdict

from tests.bench.recall_service import measure_milliseconds
from tests.bench.recall_sets import build_workload, load_episode_sets

CALL_COUNT, PROCESS_COUNT = 30, 7
_NEW_TEXT_COUNT = 2000
GUARDED_COMMAND = "terraform destroy"


def measure_median(action, inputs):
    return statistics.median(measure_milliseconds(action, value) for value in inputs)


class FeatureInputs:
    """Steps and notes from real repositories, and `record_count` records to store."""

    def __init__(self, record_count, data_directory, episodes_directory):
        datasets = list(load_episode_sets(episodes_directory).values())
        texts = build_workload(record_count + _NEW_TEXT_COUNT, data_directory, episodes_directory)
        memories = [memory for dataset in datasets for memory in dataset["memories"]]
        # The memories that the episodes recall come first. The rest of the store is filler.
        self.records = [
            {"title": memory["title"], "content": memory["text"], "triggers": memory["triggers"]}
            for memory in memories
        ]
        self.records += [{"content": text} for text in texts[len(memories) : record_count]]
        self.episodes = [episode for dataset in datasets for episode in dataset["episodes"]]
        self.instruction_text = "".join(
            f"## {memory['title']}\n\n{memory['text']}\n\n" for memory in datasets[-1]["memories"]
        )
        self._new_texts = itertools.cycle(texts[record_count:])
        self._session_numbers = itertools.count()
        self._steps_by_kind = defaultdict(list)
        for episode in self.episodes:
            for step in episode["steps"]:
                self._steps_by_kind[step["kind"]].append(step)

    def list_step_texts(self, kind, count=CALL_COUNT):
        """Return the texts of `count` steps of `kind`, evenly spaced over the repositories."""
        steps = self._steps_by_kind[kind]
        return [step["text"] for step in steps[:: max(len(steps) // count, 1)][:count]]

    def take_new_texts(self, count=CALL_COUNT):
        return list(itertools.islice(self._new_texts, count))

    def create_session_id(self):
        return f"session-{next(self._session_numbers)}"
