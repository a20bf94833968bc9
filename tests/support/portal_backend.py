"""The real xdg-desktop-portal on a D-Bus of its own, with a mock of a desktop's GlobalShortcuts backend."""

import os
from contextlib import contextmanager

import psutil
from jeepney import DBusAddress, HeaderFields, message_bus, new_error, new_method_return, new_signal
from jeepney.io.blocking import open_dbus_connection

from moonkeep.desktop.launcher import DESKTOP_FILE_NAME, render_desktop_entry
from tests.support.private_bus import BusService, run_bus

_PORTAL_NAME, _BACKEND_NAME = "org.freedesktop.portal.Desktop", "org.freedesktop.impl.portal.desktop.mock"
_INTERFACE = "org.freedesktop.impl.portal.GlobalShortcuts"


class PortalBackendMock(BusService):
    def __init__(self, address):
        super().__init__(address, _BACKEND_NAME)
        self.taken_triggers, self.ids_by_trigger, self.bind_count = set(), {}, 0
        self._session_path = None

    def press_trigger(self, trigger):
        source = DBusAddress("/org/freedesktop/portal/desktop", interface=_INTERFACE)
        body = (self._session_path, self.ids_by_trigger[trigger], 0, {})
        self.connection.send(new_signal(source, "Activated", "osta{sv}", body))

    def kill_portal(self):
        with open_dbus_connection(self.address) as connection:
            (pid,) = connection.send_and_get_reply(message_bus.GetConnectionUnixProcessID(_PORTAL_NAME)).body
        psutil.Process(pid).kill()

    def handle_call(self, call):
        match call.header.fields[HeaderFields.member], call.body:
            case "GetAll", _:
                reply = new_method_return(call, "a{sv}", ({"version": ("u", 1)},))
            case "CreateSession", (_, session_path, _, _):
                self._session_path = session_path
                # Version 1.16 requires `shortcuts` in the results.
                reply = new_method_return(call, "ua{sv}", (0, {"shortcuts": ("a(sa{sv})", [])}))
            case "BindShortcuts", (_, self._session_path, shortcuts, _, _):
                ids = {properties["preferred_trigger"][1]: name for name, properties in shortcuts}
                self.ids_by_trigger = {key: ids[key] for key in ids.keys() - self.taken_triggers}
                self.bind_count += 1
                bound = [(name, {}) for name in self.ids_by_trigger.values()]
                reply = new_method_return(call, "ua{sv}", (0, {"shortcuts": ("a(sa{sv})", bound)}))
            case "Close", _:
                reply = new_method_return(call)
            case _:
                reply = new_error(call, "org.freedesktop.DBus.Error.UnknownMethod")
        self.connection.send(reply)


@contextmanager
def run_real_portal(directory):
    """The bus starts the portal on the first call, and the portal exits with the bus."""
    (directory / "applications").mkdir(parents=True)
    (directory / "applications" / DESKTOP_FILE_NAME).write_bytes(render_desktop_entry())
    (directory / "portals.conf").write_text("[preferred]\ndefault=mock\n")
    (directory / "mock.portal").write_text(
        f"[portal]\nDBusName={_BACKEND_NAME}\nInterfaces={_INTERFACE};\nUseIn=mock\n"
    )
    environment = os.environ | {
        "XDG_CURRENT_DESKTOP": "mock",
        "XDG_DATA_HOME": str(directory),
        "XDG_DESKTOP_PORTAL_DIR": str(directory),
    }
    with (
        run_bus({_PORTAL_NAME: "/usr/libexec/xdg-desktop-portal"}, environment) as address,
        PortalBackendMock(address) as backend,
    ):
        yield backend
