"""Two homes whose memory.json is synchronized by a program that copies the file."""


def copy_memory_file(source, target):
    source.read_memory_file()
    target.write_external_edit(source.file.read_bytes())
    target.read_memory_file()


def sync_until_stable(first_app, second_app):
    """Copy the file in both directions, and assert that both machines converge."""
    for _ in range(3):
        copy_memory_file(first_app, second_app)
        copy_memory_file(second_app, first_app)
    before = first_app.file.read_bytes()
    copy_memory_file(first_app, second_app)
    assert second_app.file.read_bytes() == before
    assert first_app.call("memory.list", state="all") == second_app.call("memory.list", state="all")
