"""`moonkeep status`, `serve`, `quit`, `pause` and `resume`."""

import threading
import time
from contextlib import suppress

import click

from moonkeep.api.address import get_socket_address
from moonkeep.api.client import Client, ServiceUnavailableError
from moonkeep.api.methods.service import DismissNotice, GetStatus, PauseMemory, QuitService, ServiceStatus
from moonkeep.api.upgrade import stop_other_version
from moonkeep.cli.connection import send_request
from moonkeep.cli.group import CommandGroup
from moonkeep.cli.options import json_option
from moonkeep.cli.output import format_local_time, print_json, print_text
from moonkeep.common.entry_points import build_module_command
from moonkeep.common.errors import ConflictError
from moonkeep.common.i18n import tr
from moonkeep.common.paths import Paths
from moonkeep.common.qt_loader import load_qt

commands = CommandGroup()

_STATUS_TIMEOUT_SECONDS = 10
_QUIT_TIMEOUT_SECONDS = 30
_REFRESH_TIMEOUT_SECONDS = 3
_QUIT_POLL_INTERVAL_SECONDS = 0.02


@commands.command("status")
@click.option("--dismiss", is_flag=True, help="Dismiss the notices once shown.")
@json_option
def show_status(dismiss: bool, as_json: bool) -> None:
    """Say whether the service runs, and show its notices."""
    address = get_socket_address()
    try:
        client = Client(address, timeout=_STATUS_TIMEOUT_SECONDS)
    except ServiceUnavailableError:
        _print_stopped_status(address, as_json)
        return
    with client:
        status = client.send(GetStatus())
        if dismiss:
            client.send(DismissNotice())
    if as_json:
        print_json(status)
    else:
        _print_status(status)


@commands.command("serve")
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"]),
    default="info",
    help="The lowest level written to moonkeep.log. debug adds request timings.",
)
def run_service(log_level: str) -> None:
    """Run the service without windows, until `quit` or Ctrl+C."""
    from moonkeep.server.store_lock import acquire_store_lock

    paths, address = Paths.from_environment(), get_socket_address()
    if stop_other_version(address):
        _wait_until_stopped(address)
    lock = acquire_store_lock(paths, address)
    if lock is None:
        raise ConflictError(tr("Moonkeep is already running."))
    refresh_timer = threading.Timer(1, _run_agent_refresh)
    refresh_timer.daemon = True

    def on_listening() -> None:
        print_text(tr("Moonkeep is listening on {address}", address=address))
        refresh_timer.start()

    try:
        load_qt()
        from moonkeep.server.main import run_server

        run_server(paths, address, on_listening, log_level)
    finally:
        lock.release()
        # On Windows, a process that exits while a thread starts a child can hang.
        refresh_timer.cancel()
        if refresh_timer.is_alive():
            refresh_timer.join(_REFRESH_TIMEOUT_SECONDS)


@commands.command("quit")
def quit_service() -> None:
    """End the service and the tray."""
    address = get_socket_address()
    try:
        client = Client(address, timeout=_QUIT_TIMEOUT_SECONDS)
    except ServiceUnavailableError:
        print_text(tr("Moonkeep is not running."))
        return
    with client:
        client.send(QuitService())
    # The service listens until memory.json is written. Wait, so that a script can copy the file next.
    _wait_until_stopped(address)
    print_text(tr("Moonkeep has quit."))


@commands.command("pause")
@click.argument(
    "minutes", type=click.FloatRange(min=0), default=60, help="The duration in minutes. Default: 60."
)
def pause_memory(minutes: float) -> None:
    """Keep memory from all agents for a while."""
    _set_pause(minutes)


@commands.command("resume")
def resume_memory() -> None:
    """End a pause."""
    _set_pause(0)


@commands.command("refresh-agents", hidden=True)
def refresh_agent_files() -> None:
    """The service's subprocess that updates the files that another release installed in the agents."""
    from moonkeep.agents.registry import refresh_installations

    refresh_installations()


def _set_pause(minutes: float) -> None:
    end_time = send_request(PauseMemory(minutes=minutes))["paused_until"]
    print_text(
        tr("Paused until {time}.", time=format_local_time(end_time)) if end_time else tr("Memory is on.")
    )


def _run_agent_refresh() -> None:
    """Use a child process, because the agents' parsers would occupy the service's memory for good."""
    import logging
    import subprocess

    from moonkeep.common.processes import NO_WINDOW_FLAGS

    command = build_module_command("refresh-agents")
    child = subprocess.run(
        command, input=b"", capture_output=True, check=False, creationflags=NO_WINDOW_FLAGS
    )
    if child.stderr:
        logging.getLogger(__name__).warning("%s", child.stderr.decode(errors="replace").strip())


def _wait_until_stopped(address: str) -> None:
    deadline = time.monotonic() + _QUIT_TIMEOUT_SECONDS
    with suppress(ServiceUnavailableError):
        while time.monotonic() < deadline:
            Client(address).close()
            time.sleep(_QUIT_POLL_INTERVAL_SECONDS)
        raise ConflictError(
            tr(
                "Moonkeep is still running {seconds} seconds after the quit request. See its log: {path}",
                seconds=_QUIT_TIMEOUT_SECONDS,
                path=Paths.from_environment().log,
            )
        )


def _print_stopped_status(address: str, as_json: bool) -> None:
    if as_json:
        print_json(
            {
                "running": False,
                "pid": None,
                "socket": address,
                "memories": None,
                "semantic": "off",
                "notices": [],
            }
        )
    else:
        print_text(tr("Moonkeep is not running. Start it with: moonkeep"))


def _print_status(status: ServiceStatus) -> None:
    from moonkeep.recall.model.availability import get_unavailable_reason

    recall_labels = {
        "off": get_unavailable_reason()
        or tr("by keywords; add recall by meaning with: moonkeep model install"),
        "indexing": tr("by keywords; indexing for meaning, {done} of {total}", **status["indexing"]),
        "ready": tr("by keywords and meaning"),
    }
    print_text(
        tr("Moonkeep {version} is running, as process {pid}.", version=status["version"], pid=status["pid"])
    )
    print_text(
        tr(
            "Memories: {count:,}; waiting in the inbox: {inbox}",
            count=status["memories"],
            inbox=status["inbox"],
        )
    )
    print_text(tr("Recall: {how}", how=recall_labels[status["semantic"]]))
    print_text(tr("Socket: {address}", address=status["socket"]))
    if status["paused_until"]:
        print_text(tr("Paused until {time}.", time=format_local_time(status["paused_until"])))
    for notice in status["notices"]:
        print_text(f"! {notice['text']}")
