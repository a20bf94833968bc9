"""The client end of a Windows named pipe, with a timeout and a check of the pipe's owner."""

import _winapi
import ctypes
import io
import sys
import time

assert sys.platform == "win32"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Buffer

# SECURITY_SQOS_PRESENT with SECURITY_IDENTIFICATION: the server cannot impersonate the client.
_NO_IMPERSONATION = 0x0011_0000
_BUSY_TIMEOUT_SECONDS = 2
_BUSY_POLL_INTERVAL_SECONDS = 0.005
_SE_KERNEL_OBJECT, _OWNER_SECURITY_INFORMATION = 6, 1
_TOKEN_QUERY, _TOKEN_USER = 8, 1

_advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)
_kernel32 = ctypes.WinDLL("kernel32")


class PipeStream(io.RawIOBase):
    """`timeout` limits each read and write, in seconds. Raises `PermissionError` for another user's pipe."""

    _handle = 0

    def __init__(self, address: str, timeout: float | None) -> None:
        self._timeout_ms = _winapi.INFINITE if timeout is None else int(timeout * 1000)
        self._handle = _open_pipe(address)
        if not _is_owned_by_current_user(self._handle):
            self.close()
            raise PermissionError(f"pipe {address} is owned by another user")

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        operation, _ = _winapi.ReadFile(self._handle, len(view), overlapped=True)
        byte_count = self._wait_for_completion(operation)
        view[:byte_count] = operation.getbuffer() or b""
        return byte_count

    def write(self, buffer: Buffer) -> int:
        operation, _ = _winapi.WriteFile(self._handle, bytes(buffer), overlapped=True)
        return self._wait_for_completion(operation)

    def close(self) -> None:
        if self._handle and not self.closed:
            _winapi.CloseHandle(self._handle)
        super().close()

    def _wait_for_completion(self, operation: _winapi.Overlapped) -> int:
        """Return the number of bytes that `operation` transferred."""
        try:
            # Unlike WaitForSingleObject, this wait ends upon Ctrl+C.
            _winapi.WaitForMultipleObjects([operation.event], False, self._timeout_ms)
        finally:
            operation.cancel()  # has no effect on a completed operation
            byte_count, error_code = operation.GetOverlappedResult(True)
        if error_code == _winapi.ERROR_OPERATION_ABORTED:
            raise TimeoutError(f"pipe operation timed out after {self._timeout_ms} ms")
        return byte_count


def _is_owned_by_current_user(handle: int) -> bool:
    """Return whether the user owns the pipe `handle`. QLocalServer sets that owner even if elevated."""
    owner, descriptor = ctypes.c_void_p(), ctypes.c_void_p()
    outputs = (ctypes.byref(owner), None, None, None, ctypes.byref(descriptor))
    if _advapi32.GetSecurityInfo(
        ctypes.c_void_p(handle), _SE_KERNEL_OBJECT, _OWNER_SECURITY_INFORMATION, *outputs
    ):
        return False
    try:
        return bool(owner) and _is_current_user(owner)
    finally:
        _kernel32.LocalFree(descriptor)


def _is_current_user(sid: ctypes.c_void_p) -> bool:
    token, size = ctypes.c_void_p(), ctypes.c_ulong()
    process = ctypes.c_void_p(_winapi.GetCurrentProcess())
    if not _advapi32.OpenProcessToken(process, _TOKEN_QUERY, ctypes.byref(token)):
        raise ctypes.WinError(ctypes.get_last_error())
    # TOKEN_USER starts with a pointer to a SID, which has at most 68 bytes.
    information = (ctypes.c_void_p * 32)()
    try:
        if not _advapi32.GetTokenInformation(
            token, _TOKEN_USER, information, ctypes.sizeof(information), ctypes.byref(size)
        ):
            raise ctypes.WinError(ctypes.get_last_error())
    finally:
        _kernel32.CloseHandle(token)
    return bool(_advapi32.EqualSid(sid, ctypes.c_void_p(information[0])))


def _open_pipe(address: str) -> int:
    """Retry while the pipe is busy: the server creates its next instance only after accepting a client."""
    access = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE
    flags = _winapi.FILE_FLAG_OVERLAPPED | _NO_IMPERSONATION
    deadline = time.monotonic() + _BUSY_TIMEOUT_SECONDS
    while True:
        try:
            return _winapi.CreateFile(address, access, 0, 0, _winapi.OPEN_EXISTING, flags, 0)
        except OSError as error:
            if error.winerror != _winapi.ERROR_PIPE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(_BUSY_POLL_INTERVAL_SECONDS)
