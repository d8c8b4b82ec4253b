"""An upload that stays in the memory of the session. Streamlit's own uploader loses its file when it is not drawn."""

from collections.abc import Sequence

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from parts import link


def file(label: str, name: str, max_megabytes: int, resets: Sequence[str]) -> UploadedFile | None:
    """Draw an uploader, and return the last file that it received, even if the user has left the page since.

    Args:
        label: The text above the uploader.
        name: Uploaders with the same name share their file.
        max_megabytes: The size of the largest file.
        resets: The settings that fit only one file. They are removed when the user changes or removes the file.
    """
    kept = st.session_state.setdefault("kept uploads", {})

    def forget() -> None:
        kept.pop(name, None)
        link.write(**dict.fromkeys(resets))

    if name in kept and st.session_state.get(name) is None:  # The uploader is empty, so its label names the file.
        label += f" (now open: `{kept[name].name.replace('`', ' ')}`)"
    if new := st.file_uploader(label, key=name, max_upload_size=max_megabytes, on_change=forget, width=400):
        kept[name] = new
    return kept.get(name)
