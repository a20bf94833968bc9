"""Global shortcuts on Wayland: a session of the desktop's GlobalShortcuts portal, over D-Bus."""

import logging
import socket
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, override

from jeepney import (
    DBusAddress,
    DBusErrorResponse,
    HeaderFields,
    MatchRule,
    Message,
    Properties,
    message_bus,
    new_method_call,
)
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import unwrap_msg

from moonkeep.common.i18n import tr
from moonkeep.desktop.hotkeys.backend import HotkeyAction, HotkeyBackend, HotkeyError
from moonkeep.desktop.hotkeys.chord import convert_chord_to_keys, parse_chord
from moonkeep.desktop.hotkeys.x11 import get_keysym_name

_PORTAL = DBusAddress(
    "/org/freedesktop/portal/desktop",
    "org.freedesktop.portal.Desktop",
    "org.freedesktop.portal.GlobalShortcuts",
)
_REGISTRY = _PORTAL.with_interface("org.freedesktop.host.portal.Registry")
_APP_ID = "moonkeep"  # the name of the desktop entry
_MODIFIER_NAMES = {"ctrl": "CTRL", "alt": "ALT", "shift": "SHIFT", "cmd": "LOGO"}
_CALL_TIMEOUT_SECONDS = 25  # at login, the bus may have to start the portal first

logger = logging.getLogger(__name__)


class PortalBackend(HotkeyBackend):
    def __init__(self) -> None:
        with _convert_errors():
            self._connection = open_dbus_connection()
        self._signals: deque[Message] = deque()
        self._connection.filter(MatchRule(type="signal"), queue=self._signals)
        self._actions_by_id: dict[str, HotkeyAction] = {}
        self._chords: Mapping[HotkeyAction, str] = {}

    @override
    def bind_chords(self, chords: Mapping[HotkeyAction, str]) -> dict[HotkeyAction, str]:
        self._chords = chords
        with _convert_errors():
            owner_rule = MatchRule(type="signal", sender=message_bus.bus_name, member="NameOwnerChanged")
            owner_rule.add_arg_condition(0, _PORTAL.bus_name)
            for rule in (owner_rule, MatchRule(type="signal", sender=_PORTAL.bus_name)):
                self._call_method(message_bus.AddMatch(rule))
            return self._open_session()

    def _open_session(self) -> dict[HotkeyAction, str]:
        descriptions = {"capture": tr("Save the selection"), "search": tr("Search memories")}
        shortcuts = []
        for action, chord in self._chords.items():
            trigger = _format_trigger(chord)
            # A desktop remembers the trigger of each id, so a changed setting needs another id.
            shortcut_id = f"{action}-{trigger.replace('+', '-')}"
            self._actions_by_id[shortcut_id] = action
            properties = {"description": ("s", descriptions[action]), "preferred_trigger": ("s", trigger)}
            shortcuts.append((shortcut_id, properties))
        # Since version 1.21 the portal requires an app id. Versions before 1.20 have no registry.
        with suppress(DBusErrorResponse):
            self._call_method(new_method_call(_REGISTRY, "Register", "sa{sv}", (_APP_ID, {})))
        session = self._send_request("CreateSession", "a{sv}", session_handle_token=("s", _APP_ID))
        results = session and self._send_request(
            "BindShortcuts", "oa(sa{sv})sa{sv}", session["session_handle"], shortcuts, ""
        )
        bound_ids = {shortcut_id for shortcut_id, _ in results.get("shortcuts", ())}
        return {
            action: tr(
                "The desktop did not grant the shortcut {keys}. Choose another in Settings.",
                keys=convert_chord_to_keys(self._chords[action]),
            )
            for shortcut_id, action in self._actions_by_id.items()
            if shortcut_id not in bound_ids
        }

    @override
    def probe_chords(self, chords: Mapping[HotkeyAction, str]) -> dict[HotkeyAction, str]:
        with _convert_errors():
            self._call_method(Properties(_PORTAL).get("version"))
        return {}

    @override
    def iter_presses(self) -> Iterator[HotkeyAction]:
        with _convert_errors():
            while True:
                signal = self._connection.recv_until_filtered(self._signals)
                name = signal.header.fields[HeaderFields.member]
                if name == "Activated" and signal.body[1] in self._actions_by_id:
                    yield self._actions_by_id[signal.body[1]]
                elif name == "Closed":
                    raise _create_session_error()
                elif _is_portal_exit(signal):
                    errors = self._open_session()  # the bus starts a new portal, which has no sessions
                    if errors.keys() == self._chords.keys():
                        raise _create_session_error()

    @override
    def interrupt(self) -> None:
        with suppress(OSError):
            self._connection.sock.shutdown(socket.SHUT_RDWR)

    @override
    def close(self) -> None:
        self._connection.close()

    def _call_method(self, message: Message) -> Any:
        return unwrap_msg(self._connection.send_and_get_reply(message, timeout=_CALL_TIMEOUT_SECONDS))

    def _send_request(
        self, method: str, signature: str, *arguments: object, **options: object
    ) -> dict[str, Any]:
        """Return the results of a portal request, or none if it was declined. It may wait for a dialog."""
        options["handle_token"] = ("s", method)
        (request_path,) = self._call_method(
            new_method_call(_PORTAL, method, signature, (*arguments, options))
        )
        response = MatchRule(path=request_path, member="Response")
        while not response.matches(signal := self._connection.recv_until_filtered(self._signals)):
            if _is_portal_exit(signal):
                raise _create_session_error()
        status, results = signal.body
        return {name: value for name, (_, value) in results.items()} if status == 0 else {}


def _is_portal_exit(signal: Message) -> bool:
    return signal.header.fields[HeaderFields.member] == "NameOwnerChanged" and bool(signal.body[1])


def _create_session_error() -> HotkeyError:
    return HotkeyError(tr("The desktop ended the shortcuts' session. Restart Moonkeep."))


def _format_trigger(chord: str) -> str:
    """Return `chord` in the notation of the XDG shortcuts specification: `CTRL+ALT+m`."""
    modifiers, key = parse_chord(chord)
    return "+".join(
        [*(label for name, label in _MODIFIER_NAMES.items() if name in modifiers), get_keysym_name(key)]
    )


@contextmanager
def _convert_errors() -> Iterator[None]:
    try:
        yield
    # jeepney raises KeyError without a bus address, and RuntimeError or ValueError for an unusable one.
    except (DBusErrorResponse, OSError, KeyError, RuntimeError, ValueError) as error:
        logger.info("The GlobalShortcuts portal is unavailable: %r", error)
        if isinstance(error, DBusErrorResponse) and error.name == "org.freedesktop.portal.Error.NotAllowed":
            message = tr("The desktop grants shortcuts only to installed apps. Run: moonkeep launcher")
        else:
            message = tr("Wayland gives apps no global shortcut without the GlobalShortcuts portal.")
        raise HotkeyError(message) from error
