"""A page that is made to be given to other people."""

from dataclasses import dataclass

from markupsafe import Markup

from permlab import __version__
from permlab.reports.document import document
from permlab.reports.elements import small


@dataclass(frozen=True)
class Page:
    """The content of a shared file."""

    title: str
    body: Markup
    """What `reports.elements` has made."""
    holds: str
    """Which of the user's data is in the file. It completes the sentence "This file holds …"."""

    @property
    def statement(self) -> str:
        return f"This file holds {self.holds}."

    def to_html(self) -> str:
        """The whole file."""
        footer = small(f"{self.statement} permlab {__version__} computed every number. The page sends nothing out.")
        content = Markup("<h1>{}</h1>{}<footer>{}</footer>").format(self.title, self.body, footer)
        return document(self.title, content, wide=True)

    def to_bytes(self) -> bytes:
        return self.to_html().encode(errors="backslashreplace")
