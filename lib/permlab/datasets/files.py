"""Finding the file of a data set: in PERMLAB_DATA, among earlier downloads, or upstream."""

import gzip
import pickle
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from permlab._core import PermlabError, data_folder, home

T = TypeVar("T")
_DAMAGE = (zipfile.BadZipFile, zlib.error, pickle.UnpicklingError, EOFError, OSError, LookupError, RuntimeError)


@dataclass(frozen=True)
class DataFile:
    """A file that permlab does not ship."""

    path: str
    """Where it lies within a data folder."""
    url: str
    members: tuple[str, ...] = ()
    """If upstream has separate files, their names under `url`. Here they are kept as one zip archive."""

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
        target = self.download_path
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=target.parent) as folder:
                self._download(Path(folder) / target.name).replace(target)
        except OSError as error:
            raise PermlabError(f"could not download {target.name} ({type(error).__name__}). {self.remedy}") from error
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
        import pooch

        pooch.get_logger().setLevel("WARNING")

        def get(url: str, name: str) -> Path:
            # Upstream publishes no checksum. The reader checks the archive's own.
            downloader = pooch.HTTPDownloader(progressbar=True, timeout=20)
            return Path(pooch.retrieve(url, None, name, packed.parent, downloader=downloader))

        if self.members:
            with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
                for name in self.members:
                    archive.write(get(self.url + name, name), name)
        elif self._needs_gzip:
            packed.write_bytes(gzip.compress(get(self.url, "plain").read_bytes()))
        else:
            get(self.url, packed.name)
        return packed
