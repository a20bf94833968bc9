"""Measures secret detection on the corpora, and the lock rate on real text.

python -m tests.bench.secret_detection [--data EPISODES_DIRECTORY] [--notes MARKDOWN_DIRECTORY] [--verbose]
"""

import argparse
import json
import time
from pathlib import Path

from moonkeep.core.records import parse_memory
from moonkeep.core.secrets import find_secrets, mask_certain_secrets
from tests.support.secret_corpus import CORPUS_DIRECTORY, load_corpus


def report_harmless(name, records, verbose):
    memories = [parse_memory(record) for record in records]
    start = time.perf_counter()
    locked = [secrets for memory in memories if (secrets := find_secrets(memory))]
    microseconds = (time.perf_counter() - start) / len(memories) * 1e6
    masked = [memory.content for memory in memories if mask_certain_secrets(memory.content) != memory.content]
    print(
        f"{name}: {len(locked)} of {len(memories)} locked, {len(masked)} masked, {microseconds:.0f} µs each"
    )
    if verbose:
        print("  locked:", locked, "\n  masked:", masked)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--notes", type=Path)
    parser.add_argument("--verbose", action="store_true")
    arguments = parser.parse_args()
    for path in sorted(CORPUS_DIRECTORY.glob("*.txt")):
        credentials, harmless = load_corpus(path.stem)
        missed = [text for text, _ in credentials if not find_secrets(parse_memory({"content": text}))]
        print(f"{path.stem}: {len(credentials) - len(missed)} of {len(credentials)} credentials withheld")
        if arguments.verbose:
            print("  missed:", missed)
        report_harmless(
            f"{path.stem} look-alikes", [{"content": text} for text in harmless], arguments.verbose
        )
    if arguments.data:
        records = [
            {"content": memory["text"], "title": memory["title"], "triggers": memory.get("triggers")}
            for path in arguments.data.glob("*.json")
            for memory in json.loads(path.read_bytes())["memories"]
        ]
        report_harmless("episodes", records, arguments.verbose)
    if arguments.notes:
        texts = (path.read_text("utf-8") for path in arguments.notes.rglob("*.md"))
        records = [
            {"content": paragraph} for text in texts for paragraph in text.split("\n\n") if paragraph.strip()
        ]
        report_harmless("paragraphs", records, arguments.verbose)


if __name__ == "__main__":
    main()
