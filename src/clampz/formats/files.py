"""`read`: choosing the format, then applying beta and evidence."""

from ..models import Model
from . import evidence as evidence_files
from . import uai
from .source import FilePath, naming, no_progress, read_text, suffixes


def read(
    path: FilePath,
    evidence: FilePath | None = None,
    *,
    format: str | None = None,
    beta: float | None = None,
) -> Model:
    """The model in a file."""
    with naming(path):
        logs = (format or suffixes(path)[0][1:]) == "lg"
        model: Model = uai.parse(read_text(path), no_progress, logs=logs)
    if beta is not None:
        model = model.scaled(beta)
    if evidence is not None:
        with naming(evidence):
            model = evidence_files.apply(model, read_text(evidence))
    return model
