"""DSH's JavaScript, extracted from its wheel's executable, whose own web page does not load.

The page needs a package that the executable holds only in a nested `node_modules`, where it is not resolved.
"""

import json
import mmap
import shutil
import struct

from deepseek_harness_runtime import bundled_runtime_path

_UNRESOLVED_PACKAGE = "@deepseek-ai/dsh-host-directory-picker"


def unpack_dsh(output_directory):
    """Extract DSH into `output_directory`, and return the command that runs it on Node.js."""
    _extract_files(output_directory)
    modules = output_directory / "node/node_modules"
    shutil.copytree(next(modules.glob(f"**/{_UNRESOLVED_PACKAGE}")), modules / _UNRESOLVED_PACKAGE)
    return ["node", str(modules.with_name("runtime-bootstrap.mjs"))]


def _extract_files(output_directory):
    with (
        bundled_runtime_path().open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        manifest_start, manifest_size = _find_asset(data, b"__pkg_manifest__")
        archive_start, _ = _find_asset(data, b"__pkg_archive__")
        for name, (offset, size) in json.loads(data[manifest_start : manifest_start + manifest_size])[
            "offsets"
        ].items():
            path = output_directory / name.lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data[archive_start + offset : archive_start + offset + size])


def _find_asset(data, name):
    """Return the offset and size of an asset. Each asset's name and value follow their sizes."""
    key = struct.pack("<Q", len(name)) + name
    size_offset = data.find(key) + len(key)
    return size_offset + 8, struct.unpack_from("<Q", data, size_offset)[0]
