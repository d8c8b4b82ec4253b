"""The files of multiple-instance learning, which calls a set a bag: Weka's ARFF and MATLAB's. SciPy reads both."""

import io
import re
import struct
import zlib
from itertools import compress
from math import prod

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import arff, loadmat, whosmat

from permlab._core import PermlabError
from permlab.userdata import limits
from permlab.userdata.arrays import from_arrays, from_bags
from permlab.userdata.grouping import Grouped, Rows, example_names, numbered
from permlab.userdata.names import listed, tidy
from permlab.userdata.tables import Table
from permlab.userdata.text_tables import long_cells

_MAT_HEADER, _MAT_COMPRESSED = 128, 15
"""The length of a MAT file's header in bytes, and the tag of a compressed variable."""
_ARFF_VALUE = re.compile(r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|[^,\s][^,\t]*""")
_NOMINAL = re.compile(r"""(?im)^(@attribute[ \t]+(?:'[^'\n]*'|"[^"\n]*"|[^\s{]+))[ \t]*\{(.*)\}.*""")


def read_arff(text: str) -> Table | Grouped:
    """With a relational attribute, each row is a bag. Without one, the file is an ordinary table."""
    limits.at_most(text.count(",") + text.count("\n"), limits.MAX_CELLS, "cells")
    text = "\n".join(line.strip() for line in io.StringIO(text, newline=None) if line.strip())
    if not re.search(r"(?im)^@data", text):
        raise PermlabError("it has no line '@data'; export it again as ARFF")
    if re.search(r"(?im)^\{|^@attribute\s.*\sstring$", text):
        raise PermlabError(
            "it has sparse rows or an attribute of type string, which SciPy does not read; save it in Weka with the "
            "filters SparseToNonSparse and StringToNominal"
        )
    text = _in_one_spelling(*re.split(r"(?im)^@data.*", text, maxsplit=1))
    with long_cells():  # SciPy would leave that limit changed.
        rows, about = arff.loadarff(io.StringIO(text))
    if not len(rows):
        raise PermlabError("it has a header but no rows of data; export it again")
    limits.check_table(len(rows), len(about.names()))
    bags = [name for name in about if about[name][0] == "relational"]
    if not bags:
        return Table(numbered(_arff_frame(rows), "row"))
    elements = _arff_frame(np.concatenate(list(rows[bags[0]])))
    labels = numbered(_arff_frame(rows).drop(columns=bags), "bag")
    # In Weka's layout, the attribute before the bag names it.
    names, labels = example_names(labels, labels.columns[0] if about.names().index(bags[0]) == 1 else None)
    notes = (f"Not read: {listed(bags[1:])}.",) * (len(bags) > 1)
    sizes = [len(bag) for bag in rows[bags[0]]]
    return Grouped(names, Rows.of_sizes(elements, sizes, "element"), Rows.one_each(labels, "bag"), notes=notes)


def _in_one_spelling(header: str, data: str) -> str:
    """The same file, with each nominal value as hexadecimal digits, and with the width of each row checked.

    SciPy takes the kind of quotes from the first row, fails on letters outside ASCII, and drops surplus values.
    """
    declared = re.findall(r"(?ims)^(@attribute[^\n]*\srelational$(.*?)^@end|@attribute[^\n]*)", header)
    outer = [_nominal_values(line.partition("\n")[0]) for line, _ in declared]
    bags = {
        place: [_nominal_values(line) for line in re.findall(r"(?im)^@attribute.*", inner)]
        for place, (_, inner) in enumerate(declared)
        if inner
    }

    def values(text: str, attributes: list[dict[str, str]], where: str) -> list[str]:
        if len(found := _ARFF_VALUE.findall(text)) != len(attributes):
            raise PermlabError(
                f"{where} holds {listed([text])}, but the header names {len(attributes)} values; write one for each "
                "attribute, with decimal points, and delete any bag without elements"
            )
        for place, codes in compress(enumerate(attributes), attributes):
            if (value := _unquoted(found[place])) not in codes and value != "?":
                raise PermlabError(f"{where} holds {listed([value])}, which the header does not list; add it there")
            found[place] = codes.get(value, "?")
        return found

    rows = []
    for number, row in enumerate((line for line in data.split("\n") if line and line[0] != "%"), 1):
        cells = values(re.sub(r",\s*\{[\d.]+\}$", "", row), outer, f"row {number}")  # It may end in a weight.
        for place, inner in bags.items():
            elements = re.sub(r"\\(?=['\"])", "", cells[place][1:-1]).removesuffix("\\n").split("\\n")
            elements = [",".join(values(element, inner, f"an element of bag {number}")) for element in elements]
            cells[place] = '"' + "\\n".join(elements) + '"'
        rows.append(",".join(cells))
    header = _NOMINAL.sub(lambda found: f"{found[1]} {{{','.join(_nominal_values(found[0]).values())}}}", header)
    return "\n".join([header, "@data", *rows])


def _nominal_values(declaration: str) -> dict[str, str]:
    """The code of each value that an attribute may have. It is empty unless the attribute is nominal."""
    found = _NOMINAL.match(declaration)
    return {value: value.encode().hex() for value in map(_unquoted, _ARFF_VALUE.findall(found[2] if found else ""))}


def _unquoted(value: str) -> str:
    return re.sub(r"\\(.)", r"\1", value[1:-1]) if value[0] == value[-1] in "'\"" else value.strip()


def _arff_frame(rows: np.ndarray) -> pd.DataFrame:
    """SciPy gives a nominal attribute as bytes. It is a category, even if its values look like numbers."""
    frame = pd.DataFrame(rows)
    for name in [name for name in frame if rows[name].dtype.kind == "S"]:
        texts = {code: bytes.fromhex(code.decode()).decode() for code in frame[name].unique() if code != b"?"}
        frame[name] = pd.Categorical(frame[name].map(texts))
    return frame


def read_mat(content: bytes) -> Table | Grouped:
    """The variables are read as the arrays of an npz file are, or the bags are the cells of a cell array."""
    if content.startswith(b"MATLAB 7.3"):
        raise PermlabError("it is in MATLAB's format 7.3, which SciPy does not read; save it with save(file, '-v7')")
    _check_unpacked_size(content)
    variables = whosmat(io.BytesIO(content))
    limits.at_most(sum(prod(shape) for _, shape, _ in variables), limits.MAX_CELLS, "numbers")
    stored = loadmat(io.BytesIO(content), variable_names=[name for name, _, _ in variables])
    arrays = {tidy(name): _dense(value) for name, value in stored.items() if not name.startswith("__")}
    cell_arrays = [name for name, array in arrays.items() if array.dtype == object]
    bags = [name for name in cell_arrays if any(prod(cell.shape) > 1 for cell in arrays[name].flat)]
    if len(bags) > 1:
        raise PermlabError(f"{listed(bags)} each hold bags; save one cell array with all bags, and their targets")
    if bags:
        return _from_cells(bags[0], arrays)
    if arrays and all(array.dtype.names for array in arrays.values()):
        raise PermlabError(f"it holds only structs, {listed(arrays)}; save the fields with save(file, '-struct', name)")
    return from_arrays({name: _without_cells(array) for name, array in arrays.items() if not array.dtype.names})


def _check_unpacked_size(content: bytes) -> None:
    """Each variable begins with its type and its length. A compressed one does not declare its true size."""
    order, start, size = "<" if content[_MAT_HEADER - 2 : _MAT_HEADER] == b"IM" else ">", _MAT_HEADER, 0
    while content.startswith(b"MATLAB") and start + 8 <= len(content):
        tag, length = struct.unpack_from(f"{order}II", content, start)
        start += 8 + length
        if tag == _MAT_COMPRESSED:
            room = limits.MAX_MEGABYTES * 10**6 + 1 - size
            size += len(zlib.decompressobj().decompress(content[start - length : start], room))
            limits.check_bytes(size, "MB or more when unpacked")


def _dense(value: np.ndarray) -> np.ndarray:
    if not sparse.issparse(value):
        return value
    limits.check_table(*value.shape)
    return sparse.coo_array(value).toarray()


def _without_cells(array: np.ndarray) -> np.ndarray:
    """MATLAB has no arrays with one axis, and keeps a list of words in a cell array."""
    if array.dtype == object:
        array = np.array([cell.item() if cell.size else None for cell in array.flat], object).reshape(array.shape)
    return array.ravel() if array.ndim == 2 and 1 in array.shape else array


def _from_cells(name: str, arrays: dict[str, np.ndarray]) -> Grouped:
    """A matrix `(n, features)` in each cell. The targets are in another variable, or in the cell beside each bag."""
    cells = arrays[name].T if len(arrays[name]) == 1 else arrays[name]
    limits.at_most(sum(prod(cell.shape) for cell in cells.flat), limits.MAX_CELLS, "cells")
    bags = [_dense(cell) for cell in cells[:, 0]]
    if len({bag.shape[1:] for bag in bags}) > 1 or any(bag.ndim != 2 or bag.dtype.kind not in "biuf" for bag in bags):
        raise PermlabError(
            f"the cells of {name!r} are not matrices of numbers with the same columns; give each element a row"
        )
    others = {
        other: _without_cells(array) for other, array in arrays.items() if other != name and not array.dtype.names
    }
    if cells.shape[1] > 1:
        if any(cell.size > 1 for cell in cells[:, 1]) or cells.shape[1] > 2:
            raise PermlabError(f"{name!r} has more than one target beside each bag; save each bag and its one target")
        others["label"] = _without_cells(cells[:, 1])
    return from_bags(bags, others)
