"""The disk cache of binaries. It only ever saves time: whatever goes wrong with it, the kernel is compiled."""

from __future__ import annotations

import hashlib
import os
import stat
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from ..spec import KernelSpec

SIZE_LIMIT = 256 << 20
TOOLS = ("numba", "llvmlite", "numba-dpex", "dpcpp-llvm-spirv")
_DIGEST_SIZE = 32
_ABANDONED_AFTER = 3600  # seconds; a temporary file this old belongs to a writer that died


def folder() -> Path:
    users = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("BATCHGEMM_CACHE_DIR") or Path(users, "batchgemm"), f"kernels-{os.geteuid()}")


@cache
def toolchain_digest() -> str:
    """Changes with any kernel source, any compiler and the interpreter, whose bytecode Numba reads."""
    digest = hashlib.sha256(str(sys.version_info[:2]).encode())
    package = Path(__file__).parents[1]
    for path in sorted(package.rglob("*.py")):
        digest.update(f"{path.relative_to(package)} {path.stat().st_size} ".encode() + path.read_bytes())
    for tool in TOOLS:
        with suppress(metadata.PackageNotFoundError):
            digest.update(f"{tool} {metadata.version(tool)}".encode())
    return digest.hexdigest()


def key(spec: KernelSpec, target: str) -> str:
    return hashlib.sha256(f"{toolchain_digest()} {target} {spec!r}".encode()).hexdigest()


def read(key: str) -> bytes | None:
    try:
        path = _private_folder() / f"{key}.bin"
        entry = path.read_bytes()
    except OSError:
        return None
    binary = entry[_DIGEST_SIZE:]
    if entry[:_DIGEST_SIZE] != _digest(key, binary):
        return None
    with suppress(OSError):
        path.touch()  # eviction takes the least recently used
    return binary


def write(key: str, binary: bytes) -> None:
    try:
        handle, temporary = tempfile.mkstemp(suffix=".tmp", dir=created_folder())
        try:
            with open(handle, "wb") as file:
                file.write(_digest(key, binary) + binary)
            os.replace(temporary, folder() / f"{key}.bin")  # atomic, so processes need no lock
        finally:
            Path(temporary).unlink(missing_ok=True)
        _evict()
    except OSError as error:
        warnings.warn(
            f"batchgemm cannot keep kernels in {folder()} ({error.strerror or error}), so every process compiles "
            "them again. Set BATCHGEMM_CACHE_DIR to a folder that you can write to.",
            RuntimeWarning,
            stacklevel=1,
        )


def entries() -> list[tuple[Path, os.stat_result]]:
    """The files in the cache, most recently used first."""
    found = []
    with suppress(OSError):
        for path in _private_folder().iterdir():
            with suppress(FileNotFoundError):  # another process evicted it
                if path.suffix in (".bin", ".tmp"):
                    found.append((path, path.stat()))
    return sorted(found, key=lambda entry: -entry[1].st_mtime)


def clear() -> None:
    for path, _ in entries():
        path.unlink(missing_ok=True)


def created_folder() -> Path:
    """The cache's folder, to write in. It raises `OSError` if that cannot be made, or is not the user's alone."""
    folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    return _private_folder()


def _digest(key: str, binary: bytes) -> bytes:
    return hashlib.sha256(key.encode() + binary).digest()


def _private_folder() -> Path:
    """Entries are code, so a folder that another user could have filled is never used."""
    path = folder()
    status = path.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise PermissionError("it is not a folder that only you can write to")
    return path


def _evict() -> None:
    total = 0
    for path, status in entries():
        total += status.st_size
        if total > SIZE_LIMIT or (path.suffix == ".tmp" and time.time() - status.st_mtime > _ABANDONED_AFTER):
            path.unlink(missing_ok=True)
