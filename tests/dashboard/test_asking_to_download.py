"""A link alone never makes the dashboard download a data set."""

from dataclasses import replace
from importlib import import_module

import networkx as nx
import pytest
import streamlit as st
from streamlit.testing.v1 import AppTest

from permlab import bundled
from permlab.datasets import suites
from permlab.datasets.downloads import DownloadFailed

SUITE = {"view": "Expressivity", "suite": "sr25"}


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """The addresses that were asked for, on a machine with no data sets. Each download fails."""
    addresses = []

    def download(url):
        addresses.append(url)
        raise DownloadFailed("the connection failed")

    monkeypatch.setenv("PERMLAB_DATA", str(tmp_path))
    monkeypatch.setattr("permlab.datasets.files.download", download)
    monkeypatch.syspath_prepend(bundled("dashboard"))
    st.cache_resource.clear()
    return addresses


def opened(monkeypatch, page, link):
    """The whole app, with this page in the place of its first one."""
    monkeypatch.setattr("views.home.show", import_module(f"views.{page}").show)
    app = AppTest.from_file(str(bundled("dashboard") / "app.py"), default_timeout=120)
    app.query_params.update(link)
    assert not app.run().exception
    return app


def press_download(app):
    from parts.session import Event

    (button,) = (each for each in app.button if each.label == "Download")
    app.session_state["session"].waiting.append(Event("1", button.key, None))
    assert not app.run().exception


def texts(app):
    return " ".join(each.proto.body for each in app.get("html"))


@pytest.mark.parametrize(
    ("page", "link"),
    [("graphs", SUITE), *((page, {"run": "recorded-tox21-duvenaud"}) for page in ("sensitivity", "permutohedron"))],
)
def test_a_missing_data_set_waits_for_a_press(asked, monkeypatch, page, link):
    app = opened(monkeypatch, page, link)
    assert "not on this machine" in texts(app) and not asked
    press_download(app)
    assert "the connection failed" in texts(app) and len(asked) == 1
    app.run()
    assert len(asked) == 1


def test_the_page_goes_on_after_the_download(asked, monkeypatch):
    graphs = nx.to_graph6_bytes(nx.path_graph(4), header=False) + nx.to_graph6_bytes(nx.star_graph(3), header=False)
    monkeypatch.setattr(suites, "SR25", replace(suites.SR25, checksums={}))
    monkeypatch.setattr("permlab.datasets.files.download", lambda url: graphs)
    app = opened(monkeypatch, "graphs", SUITE)
    press_download(app)
    assert "not on this machine" not in texts(app) and "1 pair" in texts(app)
