"""Getting a file's content, within limits, whether it is plain, compressed or standard input."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePath
from typing import Any

from .._text import printable
from ..errors import InputError

FilePath = str | os.PathLike[str]
ShareListener = Callable[[float], None]  #: Hears which share of the work is done, from 0 to 1.

STANDARD_STREAM = "-"
#: A file is held in memory whole, so it may have at most this many bytes.
MAX_FILE_BYTES = 4_000_000_000
#: Any compressed file may expand to this many bytes.
FREE_EXPANSION_BYTES = 100_000_000
#: Beyond that size, a file that expands more than this many times may be built to exhaust the memory.
_MAX_COMPRESSION_RATIO = 20
#: A file may imply this many variables or entries without listing them, so a tiny one cannot fill the memory.
MAX_UNLISTED = 10_000_000
COMPRESSORS: dict[str, Any] = {".gz": gzip, ".xz": lzma, ".bz2": bz2}
ENCODING_ADVICE = "name its encoding with --encoding (encoding= in Python), such as cp1252 or utf-16"
#: UTF-16 and UTF-32 put a zero byte among this many opening characters.
_SIGN_OF_WIDE_TEXT = 4
#: A file is read this many bytes at a time, so that it is refused soon after it passes a limit.
_BLOCK_BYTES = 1 << 22


def no_progress(_: float) -> None:
    """The `ShareListener` of work that nobody watches."""


def file_name(path: FilePath) -> str:
    """The path as text, once it is known to be one."""
    try:
        name = os.fsdecode(path)
    except TypeError:
        raise InputError(f"expected the name of a file, not {type(path).__name__}") from None
    if not name or "\0" in name:
        raise InputError(f"expected the name of a file, not {name!r}")
    return name


def suffixes(path: FilePath) -> tuple[str, str]:
    """The suffix of the format and that of the compression, in lower case; either may be empty."""
    name = PurePath(file_name(path).lower())
    if name.suffix in COMPRESSORS:
        return PurePath(name.stem).suffix, name.suffix
    return name.suffix, ""


@contextmanager
def naming(path: FilePath, stream: str = "standard input") -> Iterator[None]:
    """Put the file's name in front of whatever goes wrong with it."""
    name = stream if file_name(path) == STANDARD_STREAM else printable(file_name(path))
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None


def check_expansion(expanded: int, stored: int) -> None:
    limit = min(MAX_FILE_BYTES, max(FREE_EXPANSION_BYTES, _MAX_COMPRESSION_RATIO * stored))
    if expanded > limit:
        raise InputError(
            f"it expands past the limit of {limit // 10**6:,} MB for a compressed file of its size; "
            "if you trust it, decompress it first"
        )


def read_bytes(path: FilePath) -> bytes:
    compression, content = suffixes(path)[1], io.BytesIO()
    with ExitStack() as stack:
        is_piped = os.fspath(path) == STANDARD_STREAM
        stream = sys.stdin.buffer if is_piped else stack.enter_context(open(path, "rb"))
        stored = 0 if is_piped else os.fstat(stream.fileno()).st_size
        _check_size(stored)
        if compression:
            stream = stack.enter_context(COMPRESSORS[compression].open(stream))
        try:
            while block := stream.read(_BLOCK_BYTES):
                content.write(block)
                if compression:
                    check_expansion(content.tell(), stored)
                _check_size(content.tell())
        except (EOFError, lzma.LZMAError, zlib.error) as error:
            raise InputError(f"it is not a whole {compression} file: {error}") from None
    return content.getvalue()


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_FILE_BYTES // 10**9} GB")


def read_text(path: FilePath, encoding: str | None = None) -> str:
    """The file as text, by default UTF-8, with every line ending in a line feed alone."""
    return decoded(read_bytes(path), encoding)


def decoded(content: bytes, encoding: str | None) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding=encoding or "utf-8").read()
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"line {line} is not {encoding or 'UTF-8'} text; {ENCODING_ADVICE}") from None
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{encoding!r} is not the name of a text encoding") from None
    if "\0" in text[:_SIGN_OF_WIDE_TEXT]:
        raise InputError(f"it holds zero bytes, so it is not {encoding or 'UTF-8'} text; {ENCODING_ADVICE}")
    text, _, rest = text.partition("\0")  # MMseqs2 ends each alignment with one
    if rest.strip():
        line = text.count("\n") + 1
        raise InputError(f"line {line} holds a zero byte; the file is damaged, or is several joined into one")
    return text.removeprefix("\ufeff")
