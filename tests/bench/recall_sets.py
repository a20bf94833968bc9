"""The labelled sets that recall is measured on."""

import json
import random
import re
from pathlib import Path

PROJECT_DATA_DIRECTORY = Path(__file__).parents[1] / "data" / "recall"
_MIN_SENTENCE_CHARS = 20
# Gives about the episodes' median of 235 characters and their mean of 305.
_LENGTH_DISTRIBUTION = (5.15, 0.78)


def load_corpora(name, data_directory=None):
    """Return the corpora of set `name`, from the project or from `data_directory`; [] if neither has it."""
    files = [
        directory / f"{name}.json" for directory in (PROJECT_DATA_DIRECTORY, data_directory) if directory
    ]
    return next((json.loads(file.read_bytes())["corpora"] for file in files if file.exists()), [])


def load_texts(names, data_directory=None):
    """Return the distinct memory texts of the sets `names`, in a seeded random order."""
    unique_texts = {
        memory["text"]
        for name in names
        for corpus in load_corpora(name, data_directory)
        for memory in corpus["memories"]
    }
    texts = sorted(unique_texts)
    random.Random(0).shuffle(texts)
    return texts


def load_unrelated_texts(data_directory):
    """Return 1,200 memory texts that are unrelated to software."""
    return load_texts(("locomo_facts", "madial_zh"), data_directory)[:1200]


def build_workload(size, data_directory, episodes_directory=None):
    """Return `size` distinct texts that are as long as the memories of real instruction files.

    Each has a few random sentences of the software sets, one to a line, and then a file name of its own, so
    that the vocabulary grows with the store. The texts for a smaller `size` are a prefix of the result.
    """
    datasets = load_episode_sets(episodes_directory).values() if episodes_directory else ()
    texts = load_texts(("coding", "tuning", "devbench"), data_directory)
    texts += [memory["text"] for dataset in datasets for memory in dataset["memories"]]
    sentences = sorted(
        {
            sentence
            for text in texts
            for sentence in re.split(r"(?<=[.!?])\s+|(?<=。)|\s*\n\s*", text)
            if len(sentence) >= _MIN_SENTENCE_CHARS
        }
    )
    generator = random.Random(0)

    def compose_text(index):
        lines, min_chars = [], generator.lognormvariate(*_LENGTH_DISTRIBUTION)
        while sum(map(len, lines)) < min_chars:
            lines.append(generator.choice(sentences))
        return "\n".join([*lines, f"See module{index}.py."])

    return list(map(compose_text, range(size)))


def load_prompts():
    """Return the prompts of the coding set, in a seeded random order."""
    texts = sorted(query["text"] for corpus in load_corpora("coding") for query in corpus["queries"])
    random.Random(0).shuffle(texts)
    return texts


def load_episode_sets(directory):
    """Return the memories and labelled turns of each repository in `directory`, by name."""
    return {file.stem: json.loads(file.read_bytes()) for file in sorted(directory.glob("*.json"))}


def get_allowed_ids(dataset, episode):
    """Return the ids of the memories whose injection in `episode` counts as precise."""
    return {*dataset["always"], *episode["acceptable"], *(label["id"] for label in episode["required"])}
