"""Keeping the other users of a machine away from a server on a loopback port."""

import asyncio
import ipaddress
import os
import platform
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from uvicorn.protocols.http.auto import AutoHTTPProtocol

Address = tuple[Any, ...]
"""A host and a port. For IPv6, two further numbers may follow."""

_ROOT = 0
_LINUX_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))
_REFUSAL = (
    b"HTTP/1.1 403 Forbidden\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n"
    b"This dashboard answers only to the user who started it, and the system does not show this connection to be "
    b"theirs. Run `permlab` to start your own. If it is yours and you reach it through a proxy, start it with "
    b"`permlab dashboard --any-user`, which lets every user of this machine read and delete your runs.\n"
)


class OwnerOnly(AutoHTTPProtocol):  # type: ignore[misc, valid-type]
    """uvicorn's HTTP, for the server's own user alone. A websocket begins as HTTP, so it is guarded too.

    The check reads the addresses of the connection itself. Those of a request would not do, since the header
    `X-Forwarded-For` can replace them.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        client, server = transport.get_extra_info("peername"), transport.get_extra_info("sockname")
        self._refused = None if client and is_own(client, server) else transport

    def data_received(self, data: bytes) -> None:
        if self._refused is None:
            super().data_received(data)
        else:
            self._refused.write(_REFUSAL)
            self._refused.close()


def is_own(client: Address, server: Address) -> bool:
    """Whether this user holds the client's end of a connection within this machine.

    On Linux, root counts too. It can read the runs anyway, and programs that forward a port often belong to it.
    """
    ends = _plain(client), _plain(server)
    if platform.system() != "Linux":
        return _is_held_by_an_own_process(ends)
    user = _user_on_linux(ends)
    if user is None:  # Under WSL the browser is a program of Windows, which Linux does not list.
        return "microsoft" in platform.release().lower()
    return user in (os.geteuid(), _ROOT)


def _user_on_linux(ends: tuple[Address, Address]) -> int | None:
    """Who has opened the socket with these ends. psutil cannot tell for protected processes, such as those of sshd."""
    ports = [f":{port:04X}" for _, port in ends]
    for table in filter(Path.exists, _LINUX_TABLES):
        for line in table.read_text().splitlines()[1:]:
            _, local, remote, _, _, _, _, user, _, inode, *_ = line.split()
            # A socket that was closed has no inode, and may be listed as root's.
            if [local[-5:], remote[-5:]] == ports and (_decoded(local), _decoded(remote)) == ends and inode != "0":
                return int(user)
    return None


def _decoded(entry: str) -> Address:
    """Linux writes a host in hexadecimal, as words of 32 bits in the machine's byte order."""
    host, port = entry.split(":")
    words = (int(host[start : start + 8], 16).to_bytes(4, sys.byteorder) for start in range(0, len(host), 8))
    return _plain((b"".join(words), int(port, 16)))


def _is_held_by_an_own_process(ends: tuple[Address, Address]) -> bool:
    """macOS shows a user only the connections of their own processes."""
    user = psutil.Process().username()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            connections = process.net_connections("tcp") if process.username() == user else []
            if any(each.raddr and (_plain(each.laddr), _plain(each.raddr)) == ends for each in connections):
                return True
    return False


def _plain(address: Address) -> Address:
    """One form for each address. An IPv6 socket knows 127.0.0.1 as ::ffff:127.0.0.1."""
    host = ipaddress.ip_address(address[0])
    return getattr(host, "ipv4_mapped", None) or host, address[1]
