"""Compiled kernels on disk.

Numba's own cache stamps a kernel with its file alone, so it misses a change to a callee, and it loads
nothing from a folder that it cannot write to. This one stamps every kernel with the whole package's
source, reads from any folder, and treats a file that is stale or damaged as missing.

A wheel may carry kernels too. They are for a baseline processor, and are used where the folders have none.
"""

import glob
import hashlib
import os
import pickle
import platform
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from ..errors import InputError

_PACKAGE = Path(__file__).parents[1]
_SHIPPED = _PACKAGE / "kernels"
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
BASELINE = "x86-64-v3" if _IS_X86 else "generic"  #: LLVM's name for the processor that a wheel is built for.
#: A processor that has these features has all those of the baseline.
_NEEDED = {"+avx2", "+bmi", "+bmi2", "+f16c", "+fma", "+lzcnt", "+movbe", "+xsave"} if _IS_X86 else set()


@cache
def source_digest() -> bytes:
    """It changes with any line of the package."""
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.relative_to(_PACKAGE).as_posix().encode() + b"\0" + path.read_bytes())
    return digest.digest()


def folders() -> list[Path]:
    """Where kernels are looked for. They are saved in the first that takes them."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "clampz")]
    return [_PACKAGE / "__pycache__" / "kernels", platformdirs.user_cache_path("clampz", False)]


def has_file_for(name: str) -> bool:
    """Whether the kernel is on disk for this source. Only Numba can tell if it suits the processor."""
    pattern = f"{name}.{sys.implementation.cache_tag}.*.nbc"
    places = [*folders(), _SHIPPED]
    return any(_read(folder / file) for folder in places for file in glob.glob(pattern, root_dir=folder))


def _checksum(code: bytes) -> bytes:
    return hashlib.sha256(source_digest() + code).digest()


def _read(path: Path) -> bytes | None:
    """A file's code, unless it is stale or damaged."""
    size = hashlib.sha256().digest_size
    with suppress(OSError):
        if (stored := path.read_bytes())[:size] == _checksum(stored[size:]):
            return stored[size:]
    return None


def writable_folder() -> Path:
    """Where kernels will be saved."""
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    raise InputError(f"kernels cannot be saved in {folder}; set NUMBA_CACHE_DIR to a folder for them")


class KernelCache:
    """One file for each kernel and signature: a checksum of the source and the code, then the code."""

    cache_path = None  # Numba's statistics read it

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def file_name(self, signature: Any, context: Any) -> str:
        return self._name_for(signature, context.codegen().magic_tuple())

    def _name_for(self, signature: Any, processor: tuple[str, str, str]) -> str:
        """An upgrade keeps the names, so it replaces the old files and the folder does not grow."""
        import numba

        target = (str(signature), processor, numba.__version__)
        variant = hashlib.sha256(repr(target).encode()).hexdigest()[:16]
        name = f"{self.function.__module__}.{self.function.__name__}"
        return f"{name}.{sys.implementation.cache_tag}.{variant}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        from numba.core import compiler

        context.refresh()
        paths = [folder / self.file_name(signature, context) for folder in folders()]
        system, _, features = context.codegen().magic_tuple()
        if _NEEDED.issubset(features.split(",")):
            paths.append(_SHIPPED / self._name_for(signature, (system, BASELINE, "")))
        code = next(filter(None, map(_read, paths)), None)
        return code and compiler.CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        from numba.core import serialize

        if compiled.library.has_dynamic_globals:  # it holds addresses of this process
            return
        code = serialize.dumps(compiled._reduce())
        for folder in folders():
            draft = folder / f"{uuid.uuid4().hex}.tmp"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(_checksum(code) + code)
                os.replace(draft, folder / self.file_name(signature, compiled.target_context))
                return
            except OSError:
                with suppress(OSError):
                    draft.unlink()
