"""Every public name documents its purpose, each of its arguments and its result, and gives an example."""

import ast
import dataclasses
import inspect
import re
import textwrap
from itertools import pairwise
from pathlib import Path

import pytest

import permlab
from permlab import figures, lessons

ENTRY = re.compile(r"(\*{0,2}\w+)(?: \(.+?\))?: \S")
"""The first line of an entry, such as `x: The sets.`"""
NO_RESULT = (None, "None", "NoReturn")


def exports(package, file):
    """Each name that a package's list of imports exports, with the file in which the name is defined."""
    folder = Path(package.__file__).parent
    for node in ast.parse((folder / file).read_text()).body:
        if isinstance(node, ast.ImportFrom):
            source = folder.joinpath(*node.module.split(".")).with_suffix(".py")
            for alias in node.names:
                if alias.asname:
                    yield pytest.param(package, alias.asname, source, id=f"{package.__name__}.{alias.asname}")


PUBLIC = [*exports(permlab, "__init__.pyi"), *exports(figures, "__init__.pyi"), *exports(lessons, "__init__.pyi")]


def entries(docstring, title):
    """The first line of each entry of a section such as `Args:`."""
    section = re.search(rf"^{title}:\n((?: {{4}}.*\n|\n)*)", docstring + "\n", re.MULTILINE)
    return re.findall(r"^ {4}(\S.*)", section[1], re.MULTILINE) if section else []


def names_in(lines):
    return {found[1].lstrip("*") for line in lines if (found := ENTRY.match(line))}


def documented_assignments(statements):
    """The names whose assignment is followed by a docstring."""
    names = set()
    for first, second in pairwise(statements):
        is_docstring = isinstance(second, ast.Expr) and isinstance(getattr(second.value, "value", None), str)
        if is_docstring and isinstance(first, ast.AnnAssign | ast.Assign):
            names.add(ast.unparse(first.target if isinstance(first, ast.AnnAssign) else first.targets[0]))
    return names


def documented_fields(kind):
    """The fields that a dataclass, or one of its bases, explains."""
    names = set()
    for base in filter(dataclasses.is_dataclass, kind.__mro__):
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
        names |= documented_assignments(definition.body)
        names |= names_in(entries(ast.get_docstring(definition) or "", "Attributes"))
    return names


def arguments_of(thing):
    if not inspect.isclass(thing):
        return list(inspect.signature(thing).parameters)
    return list(inspect.signature(thing.__init__).parameters)[1:] if inspect.isfunction(thing.__init__) else []


def faults(thing, prose_example=False):
    """What the docstring of a function or a class lacks."""
    docstring = inspect.cleandoc(thing.__doc__ or "")
    arguments, lines = arguments_of(thing), entries(docstring, "Args")
    documented = names_in(lines) | (documented_fields(thing) if dataclasses.is_dataclass(thing) else set())

    found = [] if docstring and not docstring.startswith(("Args:", ">>>")) else ["it does not state its purpose"]
    found += [f"{line!r} is not of the form 'name: text'" for line in lines if not ENTRY.match(line)]
    found += [f"{name} is not documented" for name in arguments if name not in documented]
    found += [f"{name} is documented but is not an argument" for name in sorted(names_in(lines) - set(arguments))]
    has_result = not inspect.isclass(thing) and inspect.signature(thing).return_annotation not in NO_RESULT
    if has_result and not (entries(docstring, "Returns") or entries(docstring, "Yields")):
        found.append("it has no Returns section")
    if ">>> " not in docstring and not (prose_example and "example" in docstring.lower()):
        found.append("it has no example")
    return found


@pytest.mark.parametrize(("package", "name", "source"), PUBLIC)
def test_a_public_name_is_documented(package, name, source):
    thing = getattr(package, name)
    if callable(thing):
        found = faults(thing, prose_example=package is lessons)
        assert not found, f"in the docstring of {name}: {'; '.join(found)}"
    else:
        assert name in documented_assignments(ast.parse(source.read_text()).body), f"{name} has no docstring"


def test_no_public_name_is_left_out():
    checked = {case.id for case in PUBLIC}
    assert checked >= {f"{package.__name__}.{name}" for package in (permlab, figures) for name in package.__all__}
    assert "permlab.lessons.check" in checked


COMPLETE = """Add two numbers.

Args:
    a: The first number,
        on two lines.
    b: The second number.

Returns:
    The sum.

>>> 1 + 2
3
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "", []),
        ("Add two numbers.", "", ["it does not state its purpose"]),
        ("    b: The second number.\n", "", ["b is not documented"]),
        ("b: The", "c: The", ["b is not documented", "c is documented but is not an argument"]),
        (
            "b: The second number.",
            "a, b: Both.",
            ["'a, b: Both.' is not of the form 'name: text'", "b is not documented"],
        ),
        ("Returns:\n    The sum.\n", "", ["it has no Returns section"]),
        (">>> 1 + 2\n3\n", "", ["it has no example"]),
    ],
)
def test_each_fault_of_a_function_is_found(old, new, expected):
    def add(a, b) -> int: ...

    add.__doc__ = textwrap.indent("\n" + COMPLETE.replace(old, new), "    ")
    assert faults(add) == expected


def test_an_undocumented_argument_of_a_class_is_found():
    @dataclasses.dataclass
    class Point:
        """A point.

        Attributes:
            x: The first coordinate.
        """

        x: float
        y: float
        """The second coordinate."""
        z: float

    class Layer:
        """A layer."""

        def __init__(self, width): ...

    assert faults(Point) == ["z is not documented", "it has no example"]
    assert faults(Layer) == ["width is not documented", "it has no example"]
