"""A real Syncthing instance that talks only to its peer, on loopback."""

import os
import socket
import subprocess
from xml.etree import ElementTree

# Everything that would contact another host is off before the first start.
_OPTIONS = {
    "globalAnnounceEnabled": "false",
    "localAnnounceEnabled": "false",
    "announceLANAddresses": "false",
    "relaysEnabled": "false",
    "natEnabled": "false",
    "stunKeepaliveStartS": "0",
    "urAccepted": "-1",
    "crashReportingEnabled": "false",
    "autoUpgradeIntervalH": "0",
    "startBrowser": "false",
    "reconnectionIntervalS": "5",
}


class Syncthing:
    def __init__(self, root):
        self.directory, self._home, self._process = root / "shared", root / "syncthing", None
        self.log_path = root / "syncthing.log"
        self.directory.mkdir(parents=True)
        self._env = {"PATH": os.environ["PATH"], "HOME": str(root), "STNOUPGRADE": "1"}
        self._run_command("generate", "--no-default-folder", "--skip-port-probing")
        self.device_id = self._run_command("serve", "--device-id").strip()
        with socket.create_server(("127.0.0.1", 0)) as server:
            self.address = f"tcp://127.0.0.1:{server.getsockname()[1]}"

    def start(self, peer):
        self._write_config(peer)
        command = [
            "syncthing",
            "serve",
            f"--home={self._home}",
            "--no-browser",
            "--no-restart",
            "--no-upgrade",
        ]
        with self.log_path.open("ab") as log:
            self._process = subprocess.Popen(command, env=self._env, stdout=log, stderr=log)

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait(30)

    def _run_command(self, *arguments):
        command = ["syncthing", *arguments, f"--home={self._home}"]
        return subprocess.run(command, env=self._env, capture_output=True, text=True, check=True).stdout

    def _write_config(self, peer):
        path = self._home / "config.xml"
        # With an older version number, Syncthing would migrate the file and turn some options on again.
        root = ElementTree.Element("configuration", version=ElementTree.parse(path).getroot().get("version"))
        folder = ElementTree.SubElement(
            root, "folder", id="moonkeep", path=str(self.directory), rescanIntervalS="2", fsWatcherDelayS="1"
        )
        for instance in (self, peer):
            ElementTree.SubElement(folder, "device", id=instance.device_id)
            device = ElementTree.SubElement(root, "device", id=instance.device_id)
            ElementTree.SubElement(device, "address").text = instance.address
        ElementTree.SubElement(root, "gui", enabled="false")
        options = ElementTree.SubElement(root, "options")
        for name, value in (_OPTIONS | {"listenAddress": self.address}).items():
            ElementTree.SubElement(options, name).text = value
        ElementTree.ElementTree(root).write(path)
