"""Downloads the upstream model files: the only network access in Moonkeep."""

import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from huggingface_hub import constants, get_session, hf_hub_url

from moonkeep.common.errors import MoonkeepError
from moonkeep.common.i18n import tr
from moonkeep.recall.model import manifest

_MAX_ATTEMPTS_WITHOUT_PROGRESS = 2


def download_model(output_directory: Path, mirror: str | None, on_progress: Callable[[int], None]) -> None:
    """Download the source files, resuming partial files in `output_directory`.

    huggingface_hub's own downloader cannot resume them. `on_progress` receives the total bytes on disk.
    """
    output_directory.mkdir(mode=0o700, exist_ok=True)
    _normalize_socks_proxies()
    endpoint = (mirror or constants.ENDPOINT).rstrip("/")

    def report_progress() -> None:
        on_progress(sum(_get_file_size(output_directory / file.name) for file in manifest.SOURCE_FILES))

    for file in manifest.SOURCE_FILES:
        # A server may lack the pinned revision. The SHA-256 check makes any other revision equally safe.
        urls = [
            hf_hub_url(manifest.REPOSITORY, file.name, revision=revision, endpoint=endpoint)
            for revision in (manifest.REVISION, "main")
        ]
        path, failure_count = output_directory / file.name, 0
        while (previous_size := _get_file_size(path)) < file.size:
            try:
                _fetch_remaining_bytes(urls, path, file.size, report_progress)
                cause = tr("{name} is incomplete", name=file.name)
            except Exception as error:  # the types depend on huggingface_hub's HTTP library
                cause = str(error).partition("\n")[0] or type(error).__name__
            failure_count = 0 if _get_file_size(path) > previous_size else failure_count + 1
            if failure_count == _MAX_ATTEMPTS_WITHOUT_PROGRESS:
                raise MoonkeepError(
                    tr(
                        "Could not download the model from {endpoint}: {cause}. Try again to resume, "
                        "or use a mirror: moonkeep model install --mirror URL",
                        endpoint=endpoint,
                        cause=cause,
                    )
                )
        if not has_expected_hash(path, file):
            path.unlink()
            raise MoonkeepError(
                tr(
                    "The downloaded {name} failed its SHA-256 check and was deleted. Try again.",
                    name=file.name,
                )
            )


def has_expected_hash(path: Path, file: manifest.SourceFile) -> bool:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest() == file.sha256


def _normalize_socks_proxies() -> None:
    """Rewrite `socks://`, which GNOME exports and the HTTP client rejects, to `socks5://`."""
    for name, value in os.environ.items():
        if name.lower().endswith("_proxy") and value.startswith("socks://"):
            os.environ[name] = value.replace("socks", "socks5", 1)


def _fetch_remaining_bytes(
    urls: Sequence[str], path: Path, expected_size: int, report_progress: Callable[[], None]
) -> None:
    """Append the missing bytes to `path`, from the first of `urls` that does not answer with a 4xx status."""
    headers = {"Range": f"bytes={_get_file_size(path)}-", "Accept-Encoding": "identity"}
    timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
    for url in urls:
        with get_session().stream(
            "GET", url, headers=headers, timeout=timeout, follow_redirects=True
        ) as response:
            if response.is_client_error and url != urls[-1]:
                continue
            response.raise_for_status()
            # A server that ignores the range starts again from the first byte.
            with path.open("ab" if response.status_code == 206 else "wb") as stream:
                for block in response.iter_bytes():
                    stream.write(block)
                    report_progress()
                    if stream.tell() > expected_size:
                        break
            return


def _get_file_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
