"""Optional libraries, imported on use."""

import importlib
from typing import Any

from .errors import Error


class MissingExtraError(Error, ImportError):
    """An optional library is not installed."""


def require(module: str, extra: str) -> Any:
    """The module, or one line that says what to install."""
    try:
        return importlib.import_module(module)
    except ImportError:
        library = module.partition(".")[0]
        raise MissingExtraError(f"this needs {library}: pip install 'clampz[{extra}]'") from None
