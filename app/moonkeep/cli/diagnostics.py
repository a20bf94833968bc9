"""The checks behind `moonkeep doctor`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from moonkeep import __version__
from moonkeep.agents.registry import ADAPTERS, AgentAdapter
from moonkeep.api.address import get_socket_address
from moonkeep.api.client import ApiError, Client, ServiceUnavailableError
from moonkeep.api.methods.conversations import ListAgents
from moonkeep.api.methods.service import GetSettings, GetStatus, ServiceStatus
from moonkeep.api.methods.sync import GetSyncStatus, SyncStatus
from moonkeep.cli.connection import open_client
from moonkeep.cli.output import format_local_time
from moonkeep.common.errors import MoonkeepError
from moonkeep.common.i18n import tr
from moonkeep.common.paths import Paths
from moonkeep.desktop.hotkeys.bindings import TextByAction, probe_chords, read_tray_errors
from moonkeep.desktop.hotkeys.chord import convert_chord_to_keys
from moonkeep.desktop.session import has_display, is_wayland
from moonkeep.recall.model import manifest
from moonkeep.recall.model.availability import get_unavailable_reason

_SERVICE_TIMEOUT_SECONDS = 5


class CheckResult(NamedTuple):
    """The state `off` marks an optional part that is disabled. The field names are keys of `--json`."""

    part: str
    state: Literal["ok", "off", "fault"]
    text: str
    remedy: str = ""


def run_checks(paths: Paths) -> list[CheckResult]:
    service_result, is_store_accessible = _check_service(paths)
    results, last_calls = [service_result], None
    if is_store_accessible:
        try:
            with open_client() as client:
                status, settings = client.send(GetStatus()), client.send(GetSettings())["values"]
                sync_status = client.send(GetSyncStatus())
                last_calls = {row["agent"]: row["last_call"] for row in client.send(ListAgents())["items"]}
        except (MoonkeepError, ApiError, ServiceUnavailableError, OSError) as error:
            remedy = tr("Check the permissions and free space of {directory}.", directory=paths.data)
            results.append(CheckResult("store", "fault", str(error), remedy))
        else:
            results += [
                *_check_store(status, paths),
                *_check_sync(sync_status),
                _check_encoder(status, settings["recall"]["semantic"], paths),
                _check_tray(status),
                *_check_hotkeys(settings["desktop"], status, paths),
            ]
    for adapter in ADAPTERS.values():
        results += _check_agent(adapter, last_calls)
    other_agent_calls = {
        name: timestamp for name, timestamp in (last_calls or {}).items() if name and name not in ADAPTERS
    }
    return results + [
        CheckResult(name, "ok", _format_last_call(timestamp)) for name, timestamp in other_agent_calls.items()
    ]


def _check_service(paths: Paths) -> tuple[CheckResult, bool]:
    """Return the result, and whether the store is accessible: a hung service still holds the store lock."""
    try:
        client = Client(get_socket_address(), timeout=_SERVICE_TIMEOUT_SECONDS)
    except ServiceUnavailableError:
        text = tr("Not running, so agents have no memory.")
        return CheckResult("service", "fault", text, tr("Start it with: moonkeep")), True
    try:
        with client:
            status = client.send(GetStatus())
    except ServiceUnavailableError, ApiError:
        remedy = tr("End its process and start it again. Its log is {path}", path=paths.log)
        return CheckResult(
            "service", "fault", tr("No valid response from {address}.", address=get_socket_address()), remedy
        ), False
    if status["version"] != __version__:
        text = tr(
            "Version {running} is running, and {installed} is installed.",
            running=status["version"],
            installed=__version__,
        )
        return CheckResult("service", "fault", text, tr("Run `moonkeep quit`, then `moonkeep`.")), False
    text = tr("Version {version}, process {pid}.", version=__version__, pid=status["pid"])
    return CheckResult("service", "ok", text), True


def _check_store(status: ServiceStatus, paths: Paths) -> Iterator[CheckResult]:
    yield CheckResult(
        "store", "ok", tr("Memories: {count}, in {path}", count=status["memories"], path=paths.memory_file)
    )
    remedy = tr("Once that is dealt with, run: moonkeep status --dismiss")
    for notice in status["notices"]:
        if notice["kind"] != "sync":  # `_check_sync` reports the condition itself
            yield CheckResult("store", "fault", notice["text"], remedy)
    if status["paused_until"]:
        text = tr("Memory is paused until {time}.", time=format_local_time(status["paused_until"]))
        yield CheckResult("store", "off", text, tr("Run: moonkeep resume"))


def _check_sync(status: SyncStatus) -> Iterator[CheckResult]:
    directory, error = status["directory"], status["error"]
    if directory and not error and not Path(directory).is_dir():  # since the service last looked
        error = tr("The sync directory {path} is missing.", path=directory)
    if error:
        yield CheckResult("sync", "fault", error, tr("Restore the directory, or run: moonkeep sync disable"))
    elif directory:
        text = tr("Machines: {count}, through {path}", count=len(status["machines"]), path=directory)
        yield CheckResult("sync", "ok", text)
    else:
        yield CheckResult("sync", "off", tr("Switched off."))
    for file in status["skipped"]:
        remedy = tr("It is read again when it changes. Check that the sync tool has finished.")
        yield CheckResult("sync", "fault", tr("Skipped {path}: {reason}", **file), remedy)


def _check_encoder(status: ServiceStatus, is_enabled: bool, paths: Paths) -> CheckResult:
    if unavailable_reason := get_unavailable_reason():
        return CheckResult("encoder", "off", unavailable_reason)
    install_hint = tr("Run: moonkeep model install")
    if not manifest.is_model_installed(paths.model):
        return CheckResult(
            "encoder", "off", tr("Not installed: recall goes by keywords alone."), install_hint
        )
    if not is_enabled:
        return CheckResult(
            "encoder", "off", tr("Switched off."), tr("Run: moonkeep config recall.semantic true")
        )
    try:
        manifest.load_verified_manifest(paths.model)
    except manifest.CorruptModelError:
        return CheckResult(
            "encoder",
            "fault",
            tr("The model files in {directory} are corrupt.", directory=paths.model),
            install_hint,
        )
    if status["semantic"] == "indexing":
        return CheckResult("encoder", "ok", tr("Indexing: {done} of {total}.", **status["indexing"]))
    return CheckResult("encoder", "ok", tr("Installed in {directory}", directory=paths.model))


def _check_tray(status: ServiceStatus) -> CheckResult:
    if status["desktop"]:
        return CheckResult("tray", "ok", tr("The desktop app is running."))
    if not has_display():
        return CheckResult("tray", "off", tr("There is no display here."))
    return CheckResult("tray", "off", tr("The desktop app is not running."), tr("Start it with: moonkeep"))


def _check_hotkeys(settings: dict[str, str], status: ServiceStatus, paths: Paths) -> Iterator[CheckResult]:
    chords: TextByAction = {"capture": settings["hotkey"], "search": settings["search_hotkey"]}
    is_available = status["desktop"] or has_display()
    errors = read_tray_errors(paths) if status["desktop"] else probe_chords(chords) if is_available else {}
    for action, chord in chords.items():
        part, command = ("hotkey", "capture") if action == "capture" else ("search key", "quick")
        if not chord:
            yield CheckResult(part, "off", tr("Switched off."))
        elif not is_available:
            yield CheckResult(part, "off", tr("There is no display here."))
        elif action in errors:
            remedy = tr(
                "Bind `moonkeep {command}` to a shortcut in your desktop's settings.", command=command
            )
            yield CheckResult(part, "off" if is_wayland() else "fault", errors[action], remedy)
        else:
            yield CheckResult(part, "ok", convert_chord_to_keys(chord))


def _check_agent(adapter: AgentAdapter, last_calls: dict[str, str] | None) -> list[CheckResult]:
    name = adapter.name
    connect_hint = tr("Run: moonkeep connect {agent}", agent=name)
    try:
        if not (adapter.is_connected() or adapter.is_installed()):
            results = [CheckResult(name, "off", tr("Not installed."))]
        elif not adapter.is_connected():
            results = [CheckResult(name, "off", tr("Not connected."), connect_hint)]
        elif adapter.is_outdated():
            text = tr("Its entries are incomplete, or belong to another installation or version.")
            results = [CheckResult(name, "fault", text, connect_hint)]
        else:
            call_text = "" if last_calls is None else _format_last_call(last_calls.get(name))
            results = [CheckResult(name, "ok", f"{tr('Connected.')} {call_text}".strip())]
        return results + [CheckResult(name, "fault", *problem) for problem in adapter.find_problems()]
    except MoonkeepError as error:
        return [
            CheckResult(name, "fault", str(error), tr("Fix that file, then run `moonkeep doctor` again."))
        ]


def _format_last_call(timestamp: str | None) -> str:
    return (
        tr("Last call: {time}.", time=format_local_time(timestamp))
        if timestamp
        else tr("It has not called yet.")
    )
