"""Homes that each have their own copy of a sync directory, and a transport that the test controls."""

from itertools import permutations

from tests.support.local_app import LocalApp


class SyncMachine(LocalApp):
    """Without `directory`, the machine has a private one, to which `deliver_files` copies."""

    def __init__(self, root, directory=None):
        super().__init__(root / "home")
        self.directory = directory or root / "sync"
        self.directory.mkdir(exist_ok=True)

    def enable_sync(self):
        self.machine_id = self.call("sync.enable", directory=str(self.directory))["machine"]
        return self

    def run_sync(self):
        return self.call("sync.run")

    @property
    def own_directory(self):
        return self.directory / f"moonkeep-{self.machine_id}"

    def read_own_files(self):
        """Return the content of each of its files, by path relative to the directory."""
        return {
            path.relative_to(self.directory): path.read_bytes()
            for path in sorted(self.own_directory.iterdir())
        }

    def receive_file(self, relative_path, data):
        path = self.directory / relative_path
        if not path.exists() or path.read_bytes() != data:
            path.parent.mkdir(exist_ok=True)
            # Replaced, as by a sync tool: two writes in place may share one timestamp.
            path.with_suffix(".tmp").write_bytes(data)
            path.with_suffix(".tmp").replace(path)

    def list_records(self):
        return {item["id"]: item for item in self.call("memory.list", state="all", limit=10**6)["items"]}


def deliver_files(source, target):
    source.run_sync()
    if source.directory != target.directory:
        for relative_path, data in source.read_own_files().items():
            target.receive_file(relative_path, data)
    target.run_sync()


def sync_until_idle(*machines):
    """Deliver all files until no machine writes any."""
    for _ in range(10):
        previous_files = [machine.read_own_files() for machine in machines]
        for source, target in permutations(machines, 2):
            deliver_files(source, target)
        if previous_files == [machine.read_own_files() for machine in machines]:
            return
    raise AssertionError("the machines still rewrite their files after 10 exchanges")
