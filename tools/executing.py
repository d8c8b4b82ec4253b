"""Run a notebook in a kernel, for `make notebooks` and for the tests."""

import time
from contextlib import suppress
from queue import Empty
from typing import Any

from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.channels import AsyncZMQSocketChannel
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbformat import NotebookNode
from traitlets import Type

_SECONDS_BETWEEN_LOOKS = 0.5


class PollingChannel(AsyncZMQSocketChannel):
    """A channel that looks for a message at short intervals.

    ZeroMQ signals a new message only once, and any other use of the socket can take that signal away. An ordinary
    channel then finds the message only when its whole time-out has passed. See jupyter/nbclient#312.
    """

    async def get_msg(self, timeout: float | None = None) -> dict[str, Any]:  # type: ignore[override]
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while deadline - time.monotonic() > _SECONDS_BETWEEN_LOOKS:
            with suppress(Empty):
                return await super().get_msg(_SECONDS_BETWEEN_LOOKS)
        return await super().get_msg(max(0, deadline - time.monotonic()))


class _Client(AsyncKernelClient):
    shell_channel_class = Type(PollingChannel)
    iopub_channel_class = Type(PollingChannel)


class _Manager(AsyncKernelManager):
    client_factory = Type(_Client)


def executed(notebook: NotebookNode, **settings: Any) -> NotebookNode:
    """Run every cell, and return the notebook with its outputs. The settings are those of `NotebookClient`."""
    return NotebookClient(notebook, kernel_manager_class=_Manager, **settings).execute()
