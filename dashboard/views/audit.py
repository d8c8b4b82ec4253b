"""Audit: a gallery of faulty models, each beside its repair, the user's own model, and the atlas."""

from dataclasses import replace

import streamlit as st

from parts import chart, events, frame, link, own_model, share
from permlab import sharing
from permlab._core import MAX_SEED
from permlab.auditing.atlas import read_atlas
from permlab.auditing.gallery import GALLERY
from permlab.auditing.own_model import OwnModel
from permlab.auditing.report import Report
from permlab.figures.audit import deviation_figure, witness_figure
from permlab.reports.audit_page import section

ATLAS_WIDTHS = {"Model": 190, "Called": 200, "Verdict": 85, "Layer": 175, "Confirmed remedy": 135, "Probe": 105}
"""In pixels, so that every column fits on a small screen. A double click shows the whole of a long cell."""


def show() -> None:
    with st.sidebar:
        view = link.separate_views("View", ["One model", "Atlas"])
    if view == "Atlas":
        _atlas()
    else:
        _one_model()


def _atlas() -> None:
    atlas = read_atlas()
    frame.heading("Audit", "Look up an architecture, such as gpt2 or TopKPooling, or a verdict, such as ties.")
    words = link.text("Search the atlas", "search", "", st.text_input, placeholder="llama packed")
    rows = atlas.search(words)
    if rows:
        st.dataframe(
            [row.cells() for row in rows],
            height="auto" if len(rows) < 10 else 387,
            hide_index=True,
            column_order=list(ATLAS_WIDTHS),
            column_config={name: st.column_config.Column(width=width) for name, width in ATLAS_WIDTHS.items()},
        )
    else:
        st.info("No row holds all of these words. The manual's atlas lists the models that were left out.")
    frame.small(
        f"{len(rows)} of {len(atlas.rows)} rows. Each is a tiny model with random weights, called in one way. "
        f"A direct probe, which shares no code with the audit, agrees on {sum(row.agrees for row in rows)} of them. "
        "Its number is the relative change of the output. "
        f"Measured with {', '.join(f'{name} {number}' for name, number in atlas.versions.items())}."
    )


def _one_model() -> None:
    with st.sidebar:
        own = own_model.choose("Gallery")
        faults = list(GALLERY)
        name = "" if own else link.choice("Fault", "fault", faults, faults[0], st.radio, resets=["answer"])
        is_quiz = not own and link.switch("Quiz", "quiz", resets=["answer"], help="Hide each answer until you ask.")
        seed = link.integer("Seed", "seed", 0, 0, MAX_SEED)
        if own_model.served() is None:
            st.caption("To audit your own model here, start the dashboard with `--model FILE.py:FUNCTION`.")
    if own:
        _own(own, seed)
    elif is_quiz and not link.has("answer"):
        _question(name)
    else:
        _exhibit(name, seed, is_quiz)


def _question(name: str) -> None:
    frame.heading("Audit", "Spot the fault in the code, and think of a repair.")
    st.subheader(name, anchor=False)
    with st.columns(2, gap="large")[0]:
        st.code(GALLERY[name].code[0], language="python", wrap_lines=True)
        events.button("Show the answer", lambda _: link.write(answer="shown"), type="primary")


def _exhibit(name: str, seed: int, is_quiz: bool) -> None:
    frame.heading(
        "Audit",
        "Choose a fault. The audit shrinks it to the smallest case, and names the layer where it starts."
        + ("" if is_quiz else " Switch on **Quiz** to spot it yourself first."),
    )
    st.subheader(name, anchor=False)
    reports = _audit_exhibit(name, seed)
    for column, code, report in zip(st.columns(2, gap="large"), GALLERY[name].code, reports, strict=True):
        with column:
            st.code(code, language="python", wrap_lines=True)
            st.html(section("verdict", report))
    frame.small(GALLERY[name].story)
    _findings(reports[0])
    st.subheader("What the repair's pass covers", anchor=False)
    st.html(section("coverage", reports[1]))
    share.offer(lambda: sharing.audit_page(_counted_from_one(reports[0]), GALLERY[name].code[0]))
    frame.downloads(reports[0], "audit")


def _own(own: OwnModel, seed: int) -> None:
    frame.heading("Audit", "Fix the layer that a finding names, and start the dashboard again to audit the new code.")
    report = _audit_own(id(own), own, seed)
    st.html(section("verdict", report))
    _findings(report)
    st.html(section("coverage", report))
    share.offer(lambda: sharing.audit_page(_counted_from_one(report)))
    frame.downloads(report, "audit")


def _counted_from_one(report: Report) -> Report:
    findings = [replace(each, witness=replace(each.witness, counted_from=1)) for each in report.findings]
    return replace(report, findings=findings)


def _findings(report: Report) -> None:
    for index, finding in enumerate(_counted_from_one(report).findings):
        st.html(section("finding", finding))
        chart.show(f"witness-{index}", witness_figure(finding.witness))
        chart.show(f"deviation-{index}", deviation_figure(finding))


@st.cache_resource(max_entries=32, show_spinner="Auditing")
def _audit_exhibit(name: str, seed: int) -> list[Report]:
    reports = (GALLERY[name].audit(mended, seed=seed) for mended in (False, True))
    return [replace(each, model=title) for each, title in zip(reports, ("the faulty model", "its repair"), strict=True)]


@st.cache_resource(max_entries=8, show_spinner="Auditing your model")
def _audit_own(identity: int, _own: OwnModel, seed: int) -> Report:
    return _own.audit(seed=seed, progress=False)
