"""X11 features that the windows need and Qt does not expose. Call them from the GUI thread only."""

import select
import time
from contextlib import suppress
from functools import cache
from typing import Any

from Xlib import X, display, error, protocol
from Xlib.ext import res

DisplayConnectionError = error.DisplayError
_ALL_DESKTOPS = 0xFFFFFFFF
_APPLICATION_SOURCE, _USER_SOURCE = 1, 2  # who asks the window manager, in EWMH's terms


def has_compositor() -> bool:
    server = _get_display()
    selection = server.get_atom(f"_NET_WM_CM_S{server.get_default_screen()}")
    return bool(server.get_selection_owner(selection) != X.NONE)


def show_on_all_desktops(window_id: int) -> None:
    """Show the X11 window `window_id` on every virtual desktop. It must already be mapped."""
    _send_window_manager_request(window_id, "_NET_WM_DESKTOP", _ALL_DESKTOPS, _APPLICATION_SOURCE)


def get_active_window() -> int:
    """Return the id of the active window, or 0."""
    server = _get_display()
    active = server.screen().root.get_full_property(server.get_atom("_NET_ACTIVE_WINDOW"), X.AnyPropertyType)
    return int(active.value[0]) if active and len(active.value) else 0


def activate_window(window_id: int) -> None:
    """Activate `window_id` on the user's behalf. Focus stealing prevention may deny Qt's own request."""
    _send_window_manager_request(window_id, "_NET_ACTIVE_WINDOW", _USER_SOURCE, X.CurrentTime)


def is_selection_in_other_program() -> bool:
    """Return whether the PRIMARY selection belongs to a program that does not have the keyboard focus."""
    server = _get_display()
    owner, focus = server.get_selection_owner(server.get_atom("PRIMARY")), server.get_input_focus().focus
    if isinstance(owner, int) or isinstance(focus, int):  # None or PointerRoot, rather than a window
        return False
    return _identify_program(owner.id) != _identify_program(focus.id)


def probe_selection_owner(selection_name: str, timeout_seconds: float) -> bool:
    """Return whether a request for the formats of selection `selection_name` is answered in time.

    The server answers for a selection without an owner. The caller must not own the selection itself.
    """
    server = _get_display()
    selection, targets = server.get_atom(selection_name), server.get_atom("TARGETS")
    server.sync()
    for _ in range(server.pending_events()):
        server.next_event()  # late replies to earlier probes
    _get_requestor_window().convert_selection(selection, targets, targets, X.CurrentTime)
    server.flush()
    deadline = time.monotonic() + timeout_seconds
    while server.pending_events() or select.select([server], [], [], max(0, deadline - time.monotonic()))[0]:
        if server.pending_events():
            event = server.next_event()
            if event.type == X.SelectionNotify and event.selection == selection:
                return True
    return False


def _identify_program(window_id: int) -> tuple[str, int]:
    """Prefer the process id: some programs own the selection through a second connection."""
    server = _get_display()
    with suppress(error.XError):
        query = [{"client": window_id, "mask": res.LocalClientPIDMask}]
        for client in server.res_query_client_ids(query).ids if server.has_extension(res.extname) else ():
            return "process", client.value[0]
    return "connection", window_id & ~server.display.info.resource_id_mask


def _send_window_manager_request(window_id: int, name: str, *values: int) -> None:
    server = _get_display()
    request = protocol.event.ClientMessage(
        window=window_id, client_type=server.get_atom(name), data=(32, [*values, 0, 0, 0])
    )
    server.screen().root.send_event(request, X.SubstructureRedirectMask | X.SubstructureNotifyMask)
    server.sync()


@cache
def _get_requestor_window() -> Any:
    """The window is never destroyed: a late reply to a missing window is fatal to some programs."""
    return _get_display().screen().root.create_window(0, 0, 1, 1, 0, X.CopyFromParent)


@cache
def _get_display() -> Any:
    return display.Display()
