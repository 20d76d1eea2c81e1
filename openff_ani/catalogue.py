"""Finds models by name or path, without importing torch."""

import hashlib
import os
from pathlib import Path

CARD = "card.json"
WEIGHTS = "weights.safetensors"
_SHIPPED = Path(__file__).parent / "models"


def shipped_models() -> dict[str, Path]:
    """Returns the folder of each model that comes with the package."""
    return {folder.name: folder for folder in _SHIPPED.iterdir()}


def locate(model: str | os.PathLike[str]) -> Path:
    """Returns the folder of a shipped model's name, or of a path to a model or one of its files."""
    shipped = shipped_models()
    path = shipped.get(model, Path(model)) if isinstance(model, str) else Path(model)
    if not path.exists():
        raise FileNotFoundError(
            f"{model} is neither a path nor a shipped model ({', '.join(sorted(shipped))})."
        )
    folder = path if path.is_dir() else path.parent
    if (folder / CARD).exists():
        return folder
    # A NeuroChem ensemble is usually named by the folder above it.
    found = list(folder.glob("*.params")) or list(folder.glob("*/*.params"))
    if len(found) != 1:
        raise FileNotFoundError(
            f"{model} is not a readable ANI model: it needs {CARD}, or one NeuroChem .params file."
        )
    return found[0].parent


def checksum(model: str | os.PathLike[str]) -> str:
    """Returns a SHA-256 digest of a model's files, to tell apart models of the same name."""
    folder, digest = locate(model), hashlib.sha256()
    for pattern in (CARD, WEIGHTS, "*.params", "*.dat", "train*/networks/*"):
        for path in sorted(folder.glob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()
