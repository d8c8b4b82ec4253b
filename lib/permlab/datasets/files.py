"""Finding the file of a data set: in PERMLAB_DATA, among earlier downloads, or upstream."""

from dataclasses import dataclass
from pathlib import Path

from permlab.errors import PermlabError
from permlab.locations import data_folder, home


@dataclass(frozen=True)
class DataFile:
    """A file that permlab does not ship."""

    path: str
    """Where it lies within a data folder."""
    url: str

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

        import pooch

        target, downloader = self.download_path, pooch.HTTPDownloader(progressbar=True, timeout=20)
        pooch.get_logger().setLevel("WARNING")
        try:
            # Upstream publishes no checksum. The reader checks the archive's own.
            return Path(pooch.retrieve(self.url, None, target.name, target.parent, downloader=downloader))
        except OSError as error:
            raise PermlabError(f"could not download {target.name} ({type(error).__name__}). {self.remedy}") from error

    @property
    def remedy(self) -> str:
        return (
            f"Get {self.url} and save it as {self.download_path}, "
            f"or set PERMLAB_DATA to a folder that holds {self.path}"
        )
