"""A client's interactive interface, on a pseudo-terminal."""

import contextlib
import os
import pty
import signal
import subprocess
import termios
import threading


@contextlib.contextmanager
def open_terminal(client, prompt):
    """Start an interactive conversation with `prompt`, and yield the bytes that the client has printed."""
    controller, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (40, 120))
    process = subprocess.Popen(
        [client.program, prompt],
        env=client.env | {"TERM": "xterm-256color"},
        cwd=client.working_directory,
        start_new_session=True,
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
    )
    os.close(terminal)
    output = bytearray()

    def read_output():
        with contextlib.suppress(OSError):  # the client has exited
            while data := os.read(controller, 65536):
                output.extend(data)
                if b"\x1b[6n" in data:  # a query of the cursor's position
                    os.write(controller, b"\x1b[1;1R")

    reader = threading.Thread(target=read_output, daemon=True)
    reader.start()
    try:
        yield output
    except Exception as error:
        error.add_note(f"The terminal's last output: {bytes(output[-3000:])!r}")
        raise
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        reader.join(10)
        os.close(controller)
