"""A checksum of the files of a Hugging Face model. It tells two models apart without loading either."""

from contextlib import suppress
from functools import lru_cache
from hashlib import file_digest
from os import PathLike
from pathlib import Path

from permlab._core import explained
from permlab._core.files import expanded
from permlab._core.fingerprints import fingerprint

_PATTERNS = ("*.safetensors*", "*config.json", "*token*", "*vocab*", "merges*", "*.model", "*.spm", "chat_template*")
"""The weights, the settings and the tokenizer. A folder may also hold other files, such as results."""


def files_checksum(model: str | PathLike[str]) -> str:
    """A checksum of a model's folder, or of the copy of it that was downloaded. It is empty if there is neither."""
    if (folder := _folder(model)) is None:
        return ""
    with explained(f"cannot read the model in {folder}", "check the permissions of its files"):
        files = sorted({file for pattern in _PATTERNS for file in folder.glob(pattern) if file.is_file()})
        return fingerprint([(file.name, _checksum(file.resolve())) for file in files])


def _folder(model: str | PathLike[str]) -> Path | None:
    if expanded(model).is_dir():
        return expanded(model)
    with suppress(ImportError, ValueError):  # Loading the model says what is wrong.
        from huggingface_hub import try_to_load_from_cache

        if isinstance(config := try_to_load_from_cache(str(model), "config.json"), str):
            return Path(config).parent
    return None


def _checksum(file: Path) -> str:
    if file.parent.name == "blobs":  # The hub names each file that it downloads by its checksum.
        return file.name
    status = file.stat()
    return _read_checksum(file, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=256)
def _read_checksum(file: Path, stamp: tuple[int, ...]) -> str:
    """Weights are large, so a file is read again only if its `stamp` has changed."""
    with file.open("rb") as opened:
        return file_digest(opened, "sha256").hexdigest()
