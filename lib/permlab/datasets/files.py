"""Finding the file of a data set: in PERMLAB_DATA, among earlier downloads, or upstream."""

import gzip
import hashlib
import pickle
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from permlab._core import PermlabError, data_folder, home
from permlab._core.files import write_if_changed
from permlab.datasets.downloads import DownloadFailed, download

T = TypeVar("T")
_HEAD = 1000
_DAMAGE = (zipfile.BadZipFile, zlib.error, pickle.UnpicklingError, EOFError, OSError, LookupError, RuntimeError)
_WANTED: ContextVar[set["DataFile"] | None] = ContextVar("wanted", default=None)


@dataclass(frozen=True)
class DataFile:
    """A file that permlab does not ship."""

    path: str
    """Where it lies within a data folder."""
    url: str
    members: tuple[str, ...] = ()
    """If upstream has separate files, their names under `url`. Here they are kept as one zip archive."""
    checksums: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    """The SHA-256 of the very bytes that upstream serves, by the name of the file or the member. One that begins with
    `md5:` is an MD5.

    Only downloads are compared with it, since a user's own copy may be packed differently.
    """

    @property
    def download_path(self) -> Path:
        return home() / "data" / self.path

    def find(self) -> Path | None:
        """The file, if it is on this machine."""
        folder = data_folder()
        places = [self.download_path] if folder is None else [folder / self.path, self.download_path]
        return next((place for place in places if place.is_file()), None)

    def fetch(self) -> Path:
        """The file, downloaded once if it is not on this machine."""
        if found := self.find():
            return found
        if (wanted := _WANTED.get()) is not None:
            wanted.add(self)
            raise PermlabError(f"the data set {self.path} is not on this machine. Press Download to get it")
        target = self.download_path
        try:
            with TemporaryDirectory() as folder:
                write_if_changed(target, self._download(Path(folder) / target.name).read_bytes())
        except (DownloadFailed, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise PermlabError(f"could not download {target.name}: {cause}. {self.remedy}") from error
        return target

    def read(self, reader: Callable[[Path], T]) -> T:
        """What `reader` makes of the file."""
        path = self.fetch()
        try:
            return reader(path)
        except (*_DAMAGE, ValueError) as error:
            raise PermlabError(f"{path} is damaged ({error}), so remove it. {self.remedy}") from error

    @property
    def remedy(self) -> str:
        source = f"{', '.join(self.members)} from {self.url}" if self.members else self.url
        keep = "zip them" if self.members else "gzip it" if self._needs_gzip else "save it"
        return (
            f"Get {source} and {keep} as {self.download_path}, or set PERMLAB_DATA to a folder that holds {self.path}"
        )

    @property
    def _needs_gzip(self) -> bool:
        return self.path.endswith(".gz") and not self.url.endswith(".gz")

    def _download(self, packed: Path) -> Path:
        """Write upstream's file or files to `packed`, in the form in which a data folder holds them."""
        if self.members:
            with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
                for name in self.members:
                    archive.writestr(name, self._served(self.url + name, name))
        else:
            content = self._served(self.url, packed.name)
            packed.write_bytes(gzip.compress(content) if self._needs_gzip else content)
        return packed

    def _served(self, url: str, name: str) -> bytes:
        content = download(url)
        if content[:_HEAD].lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise DownloadFailed("a web page arrived in its place, so this network may need a login")
        if name in self.checksums:
            algorithm, _, published = self.checksums[name].rpartition(":")
            if hashlib.new(algorithm or "sha256", content, usedforsecurity=False).hexdigest() != published:
                raise DownloadFailed(f"{name} arrived with another checksum than that of the published file")
        return content


@contextmanager
def without_downloads(wanted: set[DataFile]) -> Iterator[None]:
    """Refuse each file that is not on this machine, and add it to `wanted`, so that a page can ask its user first."""
    token = _WANTED.set(wanted)
    try:
        yield
    finally:
        _WANTED.reset(token)
