"""Competing memory systems, installed outside the project and run offline in a temporary home."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import hf_hub_download

from tests.support.encoder import DOWNLOAD_DIRECTORY

REQUIREMENTS = ("mempalace==3.11.0", "bm25s==0.3.18", "PyStemmer==3.1.0", "tokenizers<1")
RESULT_LIMIT = 5
_ENVIRONMENT = DOWNLOAD_DIRECTORY / "peers"
_MINILM_FILES = (
    *("config.json", "special_tokens_map.json", "tokenizer.json", "tokenizer_config.json", "vocab.txt"),
    "onnx/model.onnx",
)


def install_peers():
    requirements_file = _ENVIRONMENT / "requirements.txt"
    if not requirements_file.exists() or requirements_file.read_text().split() != list(REQUIREMENTS):
        options = {"stdout": sys.stderr, "cwd": DOWNLOAD_DIRECTORY}
        subprocess.run(
            ["uv", "venv", "-q", "--clear", "--python", sys.executable, _ENVIRONMENT], check=True, **options
        )
        subprocess.run(
            ["uv", "pip", "install", "-q", "--python", _ENVIRONMENT, *REQUIREMENTS], check=True, **options
        )
        requirements_file.write_text("\n".join(REQUIREMENTS))
    for name in _MINILM_FILES:
        if not (DOWNLOAD_DIRECTORY / "minilm" / name).exists():
            hf_hub_download("Xenova/all-MiniLM-L6-v2", name, local_dir=DOWNLOAD_DIRECTORY / "minilm")


def _run_worker(task, env=None, **arguments):
    command = [_ENVIRONMENT / "bin" / "python", "-P", Path(__file__).with_name("peers_worker.py"), task]
    result = subprocess.run(
        command, input=json.dumps(arguments), env=env, stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(result.stdout.splitlines()[-1])


def _split_bigrams(text):
    """Replace Chinese runs in `text` with bigrams, because neither keyword peer segments Chinese."""

    def split_run(run):
        return f" {' '.join(run[0][index : index + 2] for index in range(max(len(run[0]) - 1, 1)))} "

    return re.sub("[\u3400-\u9fff]+", split_run, text)


def rank_with_fts5(memories, queries):
    """Return, for each query, the indexes of its best matches in `memories`, as all `rank_with_*` do."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("create virtual table notes using fts5(text, tokenize='porter unicode61')")
        db.executemany(
            "insert into notes(rowid, text) values (?, ?)", enumerate(map(_split_bigrams, memories))
        )
        rankings = []
        for query in queries:
            words = dict.fromkeys(re.findall(r"[^\W_]+", _split_bigrams(query).lower()))
            match = " OR ".join(f'"{word}"' for word in words) or '""'
            rows = db.execute(
                "select rowid from notes where notes match ? order by rank limit ?", (match, RESULT_LIMIT)
            )
            rankings.append([row for (row,) in rows])
        return rankings


def rank_with_bm25s(memories, queries):
    return _run_worker(
        "bm25s",
        memories=[*map(_split_bigrams, memories)],
        queries=[*map(_split_bigrams, queries)],
        limit=RESULT_LIMIT,
    )


def rank_with_mempalace(memories, queries):
    with closing(MemPalace()) as palace:
        palace.add_memories(memories)
        palace.start()
        return [
            [int(hit["drawer_id"].removeprefix("drawer_")) for hit in palace.search_memories(query)]
            for query in queries
        ]


class MemPalace:
    """MemPalace's MCP server over stdio, with default settings."""

    def __init__(self):
        self._temporary_directory = TemporaryDirectory()
        self._home = Path(self._temporary_directory.name)
        self._model = self._home / ".cache/chroma/onnx_models/all-MiniLM-L6-v2/onnx"
        self._model.mkdir(parents=True)
        for name in _MINILM_FILES:
            (self._model / Path(name).name).symlink_to(DOWNLOAD_DIRECTORY / "minilm" / name)
        self._env = {
            "HOME": str(self._home),
            "PATH": os.defpath,
            "ANONYMIZED_TELEMETRY": "False",
            "HF_HUB_OFFLINE": "1",
            "ORT_DISABLE_TELEMETRY": "1",
        }
        self._palace = str(self._home / "palace")
        self._memory_count = self._request_count = 0
        self.process = None

    def add_memories(self, texts):
        """Store `texts` directly. The server must be stopped."""
        _run_worker(
            "fill_palace",
            self._env,
            palace=self._palace,
            model=str(self._model),
            texts=texts,
            first_index=self._memory_count,
        )
        self._memory_count += len(texts)

    def start(self):
        self.process = subprocess.Popen(
            [_ENVIRONMENT / "bin" / "mempalace-mcp", "--palace", self._palace],
            env=self._env,
            cwd=self._home,
            encoding="utf-8",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        client = {"name": "benchmark", "version": "1"}
        self._send_request("initialize", protocolVersion="2024-11-05", capabilities={}, clientInfo=client)

    def stop(self):
        if self.process:
            self.process.communicate(timeout=60)
            self.process = None

    def close(self):
        self.stop()
        self._temporary_directory.cleanup()

    def search_memories(self, text):
        return self._call_tool("mempalace_search", query=text, limit=RESULT_LIMIT)["results"]

    def save_memory(self, text):
        self._call_tool("mempalace_add_drawer", wing="project", room="notes", content=text)

    def _call_tool(self, name, **arguments):
        result = json.loads(
            self._send_request("tools/call", name=name, arguments=arguments)["content"][0]["text"]
        )
        assert not result.get("error"), result
        return result

    def _send_request(self, method, **params):
        self._request_count += 1
        request = {"jsonrpc": "2.0", "id": self._request_count, "method": method, "params": params}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        replies = map(json.loads, self.process.stdout)
        return next(reply for reply in replies if reply.get("id") == self._request_count)["result"]
