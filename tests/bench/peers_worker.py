"""The functions of `peers` that need the peers' libraries, and so run in their virtual environment.

Takes a task name as its argument and JSON on stdin. Prints the JSON result on the last line.
"""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path


def rank_with_bm25s(memories, queries, limit):
    import bm25s as library
    import Stemmer

    options = {"stopwords": "en", "stemmer": Stemmer.Stemmer("english"), "return_ids": False}
    index = library.BM25()
    index.index(library.tokenize(memories, **options, show_progress=False), show_progress=False)
    rankings = []
    for words in library.tokenize(queries, **options, show_progress=False):
        scores = index.get_scores(words or [""])
        rankings.append([row for row in (-scores).argsort(kind="stable")[:limit].tolist() if scores[row] > 0])
    return rankings


def fill_palace(palace, model, texts, first_index):
    """Store what `mempalace_add_drawer` would, 100 times faster: in batches and without padding."""
    import numpy as np
    import onnxruntime
    from mempalace.palace import get_collection
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(Path(model, "tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    session = onnxruntime.InferenceSession(Path(model, "model.onnx"))

    def embed_text(text):
        tokens = np.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": tokens, "attention_mask": tokens * 0 + 1, "token_type_ids": tokens * 0}
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        return (mean / np.linalg.norm(mean)).tolist()

    now = datetime.now(UTC).replace(tzinfo=None).isoformat()
    fields = {"wing": "project", "room": "notes", "source_file": "", "added_by": "mcp", "chunk_index": 0}
    collection = get_collection(palace, create=True)
    for start in range(0, len(texts), 1000):
        batch = texts[start : start + 1000]
        collection.upsert(
            ids=[f"drawer_{first_index + start + offset}" for offset in range(len(batch))],
            documents=batch,
            embeddings=list(map(embed_text, batch)),
            metadatas=[fields | {"filed_at": now, "last_modified": now}] * len(batch),
        )


if __name__ == "__main__":
    task = {"bm25s": rank_with_bm25s, "fill_palace": fill_palace}[sys.argv[1]]
    print(json.dumps(task(**json.load(sys.stdin))))
