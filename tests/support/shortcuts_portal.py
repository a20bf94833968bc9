"""A GlobalShortcuts portal on a D-Bus of its own, following the interface of xdg-desktop-portal 1.21."""

from contextlib import contextmanager

from jeepney import DBusAddress, HeaderFields, new_error, new_method_return, new_signal

from tests.support.private_bus import BusService, run_bus

_ROOT_PATH = "/org/freedesktop/portal/desktop"
_INTERFACE = "org.freedesktop.portal.GlobalShortcuts"


class ShortcutsPortal(BusService):
    def __init__(self, address):
        super().__init__(address, "org.freedesktop.portal.Desktop")
        self.taken_triggers, self.is_app_installed, self.is_dialog_pending = set(), True, False
        self.ids_by_trigger = {}
        self._registered_senders, self._session_path = set(), None

    def press_trigger(self, trigger):
        body = (self._session_path, self.ids_by_trigger[trigger], 0, {})
        for name in ("Activated", "Deactivated"):
            self._emit_signal(_ROOT_PATH, _INTERFACE, name, "osta{sv}", body)

    def close_session(self):
        self._emit_signal(self._session_path, "org.freedesktop.portal.Session", "Closed", "a{sv}", ({},))

    def handle_call(self, call):
        fields = call.header.fields
        sender = fields[HeaderFields.sender]
        match fields[HeaderFields.member], fields[HeaderFields.signature], call.body:
            case "Register", "sa{sv}", ("moonkeep", _) if self.is_app_installed:
                self._registered_senders.add(sender)
                self.connection.send(new_method_return(call))
            case "CreateSession", "a{sv}", (options,) if sender in self._registered_senders:
                self._session_path = _build_path("session", sender, options["session_handle_token"])
                self._respond(call, sender, {"session_handle": ("s", self._session_path)})
            case "BindShortcuts", "oa(sa{sv})sa{sv}", (self._session_path, shortcuts, _, _):
                ids = {properties["preferred_trigger"][1]: name for name, properties in shortcuts}
                self.ids_by_trigger = {
                    key: name for key, name in ids.items() if key not in self.taken_triggers
                }
                bound = [
                    (name, {"trigger_description": ("s", key)}) for key, name in self.ids_by_trigger.items()
                ]
                self._respond(
                    call, sender, None if self.is_dialog_pending else {"shortcuts": ("a(sa{sv})", bound)}
                )
            case _:
                self.connection.send(new_error(call, "org.freedesktop.portal.Error.NotAllowed"))

    def _respond(self, call, sender, results):
        request_path = _build_path("request", sender, call.body[-1]["handle_token"])
        self.connection.send(new_method_return(call, "o", (request_path,)))
        if results is not None:
            self._emit_signal(
                request_path, "org.freedesktop.portal.Request", "Response", "ua{sv}", (0, results)
            )

    def _emit_signal(self, path, interface, name, signature, body):
        self.connection.send(new_signal(DBusAddress(path, interface=interface), name, signature, body))


def _build_path(kind, sender, token):
    return f"{_ROOT_PATH}/{kind}/{sender[1:].replace('.', '_')}/{token[1]}"


@contextmanager
def run_portal():
    with run_bus({}) as address, ShortcutsPortal(address) as portal:
        yield portal
