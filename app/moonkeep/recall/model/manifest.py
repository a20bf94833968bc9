"""The model that Moonkeep uses, and the files of an installed copy."""

import zlib
from pathlib import Path
from typing import NamedTuple

import msgspec


class SourceFile(NamedTuple):
    name: str
    size: int
    sha256: str


REPOSITORY = "ibm-granite/granite-embedding-97m-multilingual-r2"
REVISION = "d0638e6c9b1f30388df3fd3187951b547c422883"
CONFIG = SourceFile("config.json", 1216, "de948b0bdc6f356afad7a84b276d8dd7e7fe10fb9add1bb5e610621c28e41ebc")
TOKENIZER = SourceFile(
    "tokenizer.json", 25301672, "4f2842d568e2724370aec203652a42ac783c7937f8347a1a2cc7506d71f1582f"
)
WEIGHTS = SourceFile(
    "model.safetensors", 194889568, "f3ea88b230492811046145513710e76b4cc8c2ad49e8708da0e7247e548903be"
)
SOURCE_FILES = (CONFIG, TOKENIZER, WEIGHTS)
DOWNLOAD_BYTES = sum(file.size for file in SOURCE_FILES)

# Identifies the vectors that an installed model produces. Increment the number when the conversion changes.
MODEL_ID = f"{REPOSITORY}@{REVISION} 2"
DIMENSIONS = 384
MAX_TOKENS = 256
# Without VNNI, x86 adds pairs of 8-bit products in 16 bits, which larger factors would overflow.
MAX_QUANTIZED_VALUE = 63
GRAPH, GRAPH_WEIGHTS, SCAN_GRAPH, TOKEN_TABLE = "encoder.onnx", "encoder.data", "scan.onnx", "tokens.db"
BUILT_FILES = (GRAPH, GRAPH_WEIGHTS, SCAN_GRAPH, TOKEN_TABLE)
MANIFEST = "moonkeep-model.json"


class ModelManifest(msgspec.Struct):
    """Written last, so its presence means that the installation is complete."""

    model: str
    word_pattern: str
    first_token: int
    last_token: int
    checksums: dict[str, int]


class CorruptModelError(Exception):
    """The installed files are missing, modified or from another model version."""


def is_model_installed(model_directory: Path) -> bool:
    return (model_directory / MANIFEST).is_file()


def compute_checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 16):
            value = zlib.crc32(block, value)
    return value


def load_verified_manifest(model_directory: Path) -> ModelManifest:
    """Return the manifest after verifying every file's checksum, or raise `CorruptModelError`.

    A corrupt graph could crash the process or silently produce wrong vectors.
    """
    try:
        manifest = msgspec.json.decode((model_directory / MANIFEST).read_bytes(), type=ModelManifest)
        corrupt_files = [
            name
            for name in BUILT_FILES
            if compute_checksum(model_directory / name) != manifest.checksums.get(name)
        ]
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise CorruptModelError(error) from error
    if corrupt_files or manifest.model != MODEL_ID:
        raise CorruptModelError(", ".join(corrupt_files) or MANIFEST)
    return manifest


def is_model_valid(model_directory: Path) -> bool:
    try:
        load_verified_manifest(model_directory)
    except CorruptModelError:
        return False
    return True
