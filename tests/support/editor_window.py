"""A text editor that is a drag source. After each command it prints its text, or its keys, in hex."""

import sys

from PySide6.QtCore import QSocketNotifier
from PySide6.QtGui import QClipboard
from PySide6.QtWidgets import QApplication, QPlainTextEdit


class Editor(QPlainTextEdit):
    pressed_keys = ""

    def keyPressEvent(self, event):
        if event.key() < 0x80:
            self.pressed_keys += chr(event.key())
        super().keyPressEvent(event)


def handle_command():
    command = sys.stdin.readline().strip()
    if not command:
        application.quit()
    elif command == "select":
        editor.selectAll()
        application.clipboard().setText(editor.toPlainText(), QClipboard.Mode.Selection)
    reply = editor.pressed_keys if command == "keys" else editor.toPlainText()
    print(reply.encode().hex(), flush=True)


if __name__ == "__main__":
    application = QApplication([])
    editor = Editor(sys.argv[1], windowTitle="Editor")
    editor.setGeometry(40, 80, 480, 160)
    editor.show()
    stdin_notifier = QSocketNotifier(sys.stdin.fileno(), QSocketNotifier.Type.Read)
    stdin_notifier.activated.connect(handle_command)
    application.exec()
