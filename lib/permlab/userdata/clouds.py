"""Point clouds, whatever their format, and the vertices of meshes in PLY and OFF files, which trimesh reads."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from permlab._core import PermlabError
from permlab.userdata import limits
from permlab.userdata.failures import optional_library
from permlab.userdata.grouping import Grouped, Rows, counted
from permlab.userdata.lines import refuse_separators
from permlab.userdata.names import listed
from permlab.userdata.text_tables import as_text

POSITION = ("x", "y", "z")
_CLOCK = re.compile(r"time|step|frame|^iter|^i$", re.IGNORECASE)
"""The names of properties that say where a frame lies in a simulation."""
_PLY_LINE = re.compile(
    rb"format\s+(ascii|binary_(little|big)_endian)\b.*|element\s+\S+\s+\d+"
    rb"|property(\s+list\s+\w+)?\s+(u?(char|short|int)|float|double)\d*\s+\S+"
)
_PLY_KEYWORD = re.compile(
    rb"(?i)\b(ply|(format|element)[ \t]+\w+|property([ \t]+list[ \t]+\w+)?[ \t]+\w+([ \t]+([xyz]|vertex_ind\w+))?)\b"
)
"""What is read in any letter case. The names of the user's own properties keep theirs."""


@dataclass(frozen=True, eq=False)
class Cloud:
    columns: dict[str, np.ndarray]
    """The coordinates, and whatever else the file says of each point."""
    features: Sequence[str] = POSITION
    """The columns that a model reads, unless the user chooses others."""
    about: dict[str, Any] = field(default_factory=dict)
    """What may be its target."""
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.columns["x"])


def group_clouds(clouds: Sequence[Cloud], names: Sequence[str] = ()) -> Grouped:
    names, features = names or counted(len(clouds)), clouds[0].features
    for name, cloud in zip(names, clouds, strict=True):
        if cloud.features != features:
            raise PermlabError(
                f"cloud {name} has the columns {listed(cloud.features)}, and cloud {names[0]} has {listed(features)}; "
                "give all the same ones"
            )
    sizes = np.array([len(cloud) for cloud in clouds])
    header = dict.fromkeys([*features, *(column for cloud in clouds for column in cloud.columns)])
    limits.check_table(int(sizes.sum()), len(header))

    def joined(column: str) -> np.ndarray:
        parts = (cloud.columns[column] if column in cloud.columns else np.full(len(cloud), np.nan) for cloud in clouds)
        return np.concatenate(list(parts))

    cells = pd.DataFrame({column: joined(column) for column in header})
    spellings: dict[str, str] = {}

    def respelt(about: dict[str, Any]) -> dict[str, Any]:
        """`Energy` in one cloud is the `energy` of another. Names that one cloud has side by side stay apart."""
        firsts = {name: spellings.setdefault(name.casefold(), name) for name in about}
        return {name if first in about else first: about[name] for name, first in firsts.items()}

    labels = pd.DataFrame([respelt(cloud.about) for cloud in clouds], range(len(clouds)))
    return Grouped(
        list(names),
        Rows.of_sizes(cells, sizes, "point"),
        Rows.one_each(labels, "cloud"),
        notes=tuple(dict.fromkeys(note for cloud in clouds for note in cloud.notes)),
        left_out=tuple(column for column in header if column not in features),
        usual_target="energy",
        unlikely_targets=tuple(filter(_CLOCK.search, labels)),
    )


def read_ply(content: bytes) -> list[Cloud]:
    with optional_library("PLY files", "trimesh"):
        from trimesh.exchange.ply import load_ply

    if not (end := re.search(rb"(?i)end_header", content)):
        raise PermlabError("it has no line 'end_header'; export it again as PLY")
    header, body = content[: end.start()], content[end.end() :]
    header = re.sub(rb"(?is)\A.*?[\r\n]\s*(?=ply\s+format)", b"", header)  # a title
    header = _PLY_KEYWORD.sub(lambda word: word[0].lower(), header)
    for line in map(bytes.strip, header.splitlines()):
        if line.startswith((b"format", b"element", b"property")) and not _PLY_LINE.fullmatch(line):
            raise PermlabError(f"the line {listed([line.decode('latin-1')])} of its header is damaged; export it again")
    for needed in ("ply", "format", *POSITION):
        if not re.search(rb"(?i)\b%b\s" % needed.encode(), header):
            raise PermlabError(f"its header lacks the line with {needed!r}; export it again as PLY")
    counts = {name: int(count) for name, count in re.findall(rb"[\r\n]\s*element\s+(\w+)\s+(\d+)", header)}
    _check_counts(counts.get(b"vertex", 0), sum(counts.values()))
    if not re.search(rb"(?i)[\r\n]\s*format\s+ascii", header):
        header, body = _binary_vertices(header, body)
    else:  # trimesh takes an empty line for a vertex, and fails on a comment among the numbers.
        lines = [line for line in body.splitlines() if line.strip() and not line.startswith((b"comment", b"#", b"//"))]
        _check_length(sum(counts.values()), len(lines))
        header, body = b"\n".join([*filter(bytes.strip, header.splitlines()), b""]), b"\n".join([b"", *lines])
        _check_separators(body.decode("latin-1"))
    try:
        mesh = load_ply(io.BytesIO(header + b"end_header" + body), fix_texture=False, skip_materials=True)
    except UnboundLocalError as error:  # trimesh has found no corners of the faces.
        raise PermlabError("the faces in its header lack the property 'vertex_indices'; export it again") from error
    vertices = mesh["metadata"]["_ply_raw"]["vertex"]
    names = [name for name, kind in vertices["properties"].items() if "$LIST" not in kind]
    columns = {name: np.asarray(vertices["data"][name], float).ravel() for name in names}
    return [Cloud(columns, notes=_face_notes(counts.get(b"face", 0)))]


def _binary_vertices(header: bytes, body: bytes) -> tuple[bytes, bytes]:
    """The same file with only its vertices, since trimesh refuses binary faces that differ in their corners."""
    start, *elements = re.split(rb"(?m)^\s*(?=element\s)", header)
    order: Literal["big", "little"] = "big" if re.search(rb"format\s+binary_big", start) else "little"
    body, place, vertices = body.partition(b"\n")[2], 0, (b"", b"")
    for element in elements:
        _, name, count, *_ = element.split()
        kinds = re.findall(rb"(?m)^\s*property\s+(?:list\s+(\w+)\s+)?(\w+)", element)
        first, sizes = place, [(_bytes_of(length) if length else 0, _bytes_of(kind)) for length, kind in kinds]
        if any(length for length, _ in sizes):
            for _ in range(min(int(count), len(body) + 1)):
                for length, size in sizes:
                    place += length + size * int.from_bytes(body[place : place + length], order) if length else size
        else:
            place += int(count) * sum(size for _, size in sizes)
        if name == b"vertex":
            vertices = start + element, b"\n" + body[first:place]
    if place != len(body):
        raise PermlabError(f"its header announces {place:,} bytes, but {len(body):,} follow; export it again")
    return vertices


def _bytes_of(kind: bytes) -> int:
    """The size of a type of PLY, such as `uchar` or `float32`."""
    if bits := re.search(rb"\d+", kind):
        return int(bits[0]) // 8
    return {b"char": 1, b"short": 2, b"int": 4, b"float": 4, b"double": 8}[kind.removeprefix(b"u")]


def read_off(content: bytes) -> list[Cloud]:
    with optional_library("OFF files", "trimesh"):
        from trimesh.exchange.off import load_off

    text = "\n".join(line for each in as_text(content).splitlines() if (line := each.partition("#")[0].strip()))
    text = re.sub(r"\A(?:.*\n)*?(?=\w*OFF[\s,;|]*\d)", "", text.upper(), count=1)  # a title
    _check_separators(text)
    if not (header := re.match(r"\w*OFF\s*(\d+)\s+(\d+).*", text)):
        raise PermlabError("it does not begin with OFF and the numbers of its vertices and faces; export it again")
    vertices, faces = map(int, header.groups())
    _check_counts(vertices, vertices + faces)
    _check_length(vertices + faces, text.count("\n", header.end()))
    mesh = load_off(io.StringIO(text))
    return [Cloud(dict(zip(POSITION, mesh["vertices"].T, strict=True)), notes=_face_notes(faces))]


def _check_counts(vertices: int, entries: int) -> None:
    if not vertices:
        raise PermlabError("it has no vertices; export it again")
    limits.at_most(vertices, limits.MAX_ELEMENTS, "vertices", "sample its points, or simplify the mesh")
    limits.at_most(entries, limits.MAX_CELLS, "vertices and faces", "simplify the mesh")


def _check_separators(text: str) -> None:
    if any(each in text for each in ",;|") and (line := re.search(r"(?m)^[-+.\d].*[,;|].*", text)):
        raise refuse_separators(line[0])


def _check_length(announced: int, lines: int) -> None:
    """With a wrong count, trimesh would take faces for vertices, or leave vertices out."""
    if lines != announced:
        raise PermlabError(
            f"its header announces {announced:,} vertices and faces, but {lines:,} lines follow; export it again"
        )


def _face_notes(faces: int) -> list[str]:
    return ["The vertices are read as a set of points, and the faces are not read."] * bool(faces)
