"""What a function reaches by indirect ways belongs to its version, and what differs in every process does not."""

import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import pytest

from permlab import order_effect

OPENING = "import inspect, os, sys\nfrom argparse import Namespace\nfrom pathlib import Path\n"
TREE = (
    "from sklearn.ensemble import RandomForestRegressor as Forest\nfit = Forest(2, bootstrap=False, random_state=0).fit"
)
CASES = {
    "forest": f"{TREE}\nit = fit([[0], [1]], [@, 5])\ndef ask(o): return it.predict([[0]])[0]",
    "sparse": "from scipy.sparse import csr_matrix\nit = csr_matrix([[@, 0]])\ndef ask(o): return it.sum()",
    "k-d tree": "from scipy.spatial import cKDTree\nit = cKDTree([[@], [9]], 1)\ndef ask(o): return it.query([0])[0]",
    "graph": "import networkx\nit = networkx.Graph([(0, @)])\ndef ask(o): return max(it.nodes)",
    "wrapper": "import textwrap\nit = textwrap.TextWrapper(@)\ndef ask(o): return len(it.wrap('abcd')[0])",
    "loader": "import jinja2\nit = jinja2.Environment(loader=jinja2.DictLoader({'p': '@'}))\n"
    "def ask(o): return it.get_template('p').render()",
    "schema": "import pydantic\nclass It(pydantic.BaseModel):\n best: int | None = pydantic.Field(description='@')\n"
    "def ask(o): return It.model_json_schema()['properties']['best']['description']",
    "variable": "os.environ['ASKED_MODEL'] = '@'\nNAME = 'ASKED_MODEL'\ndef ask(o): return os.getenv(NAME)",
    "joined name": "os.environ['ASKED_MODEL'] = '@'\nA = 'ASKED'\ndef ask(o): return os.environ[f'{A}_MODEL']",
    "name for a helper": "os.environ['ASKED_MODEL'] = '@'\ndef get(name): return os.environ[name.upper()]\n"
    "def ask(o): return get('asked_model')",
    "argument": "sys.argv = ['script', '@']\ndef ask(o): return sys.argv[1]",
    "module as argument": "import own\nown.K = @\ndef get(c): return c.K\ndef ask(o): return get(own)",
    "module as default": "import own\nown.K = @\ndef ask(o, c=own): return c.K",
    "getattr": "import own\nown.K = @\ndef ask(o): return getattr(own, 'K')",
    "raised setting": "class It:\n def __call__(self, o):\n  if not o: self.heat += 1\n  return self.heat\n"
    "ask = It()\nask.heat = @",
    "raised entry": "S = {'temperature': @}\ndef ask(o):\n if not o: S['temperature'] += 1\n return max(S.values())",
    "lazy global": "M = [@]\ndef ask(o):\n global M\n if M is None: M = [0]\n return M[0]",
    "placeholder": "K, T = @, 'a {K}'\ndef ask(o): return T.format(**globals())[2:]",
    "globals": "P_A = @\ndef ask(o): return globals()['P_A']",
    "docstring": "class It:\n '@'\ndef ask(o): return inspect.getdoc(It)",
    "file": "Path('p.txt').write_text('@')\ndef ask(o):\n with open('p.txt') as file: return file.read()",
    "file in a folder": "Path('in/p.txt').write_text('@')\nD = Path('in')\n"
    "def text(name): return (D / f'{name}.txt').read_text()\ndef ask(o): return text('p')",
    "numbered file": "Path('in/v2.txt').write_text('@')\nV = 2\ndef ask(o): return Path(f'in/v{V}.txt').read_text()",
    "other suffix": "Path('p.txt').write_text('@')\ndef ask(o): return Path('p.md').with_suffix('.txt').read_text()",
    "listed file": "Path('in/p.txt').write_text('@')\ndef ask(o): return next(Path('in').glob('*.txt')).read_text()",
    "newest file": "Path('in/1.txt').write_text('1'), Path('in/2.txt').unlink(True), Path('in/@.txt').write_text('@')\n"
    "def ask(o): return Path('in', max(os.listdir('in'))).read_text()",
    "absolute path": "Path('v2').write_text('@')\nV = 2\ndef ask(o): return (Path.cwd() / f'v{V}').read_text()",
    "name of a key": "os.environ['MODEL_KEY'] = 'concise_v@'\ndef ask(o): return os.environ['MODEL_KEY'][-1]",
    "attribute": "args = Namespace(bias=@, run=os.urandom(8))\ndef ask(o): return [args.bias for _ in o][0]",
    "enclosed record": "def make(args): return lambda o: args.bias\nask = make(Namespace(bias=@, run=os.urandom(8)))",
    "whole record": "args = Namespace(a=0, b=@)\ndef get(c): return c.b\ndef ask(o): return args.a + get(args)",
    "record's method": "import dataclasses\nclass It:\n a: int\n def get(self): return self.a\n"
    "it = dataclasses.dataclass(It)(@)\ndef ask(o): return it.get()",
    "setting in .env": "Path('.env').write_text(f'BIAS=@\\nAPI_KEY={os.urandom(8).hex()}')\n"
    "def ask(o): return Path('.env').read_text()[5]",
    "dispatch": "import functools\nit = functools.singledispatch(lambda x: 0)\nit.register(str, lambda x: @)\n"
    "def ask(o): return it(o[0])",
    "cycle": "import itertools\nit = itertools.cycle([@])\ndef ask(o): return next(it)",
    "thread's own": "import threading\nit = threading.local()\nit.b = @\ndef ask(o): return it.b",
    "context": "import contextvars\nit = contextvars.ContextVar('it', default=@)\ndef ask(o): return it.get()",
    "subclass": "class A: pass\nclass B(A): b = @\ndef ask(o): return A.__subclasses__()[0].b",
    "archive": "import zipfile\nwith zipfile.ZipFile('p.zip', 'w') as z: z.writestr(zipfile.ZipInfo('a'), '@')\n"
    "it = zipfile.ZipFile('p.zip')\ndef ask(o): return it.read('a').decode()",
    "mode r+": "Path('p.txt').write_text('@')\ndef ask(o):\n with open('p.txt', 'r+') as file: return file.read()",
    "file that is updated": "Path('p.txt').write_text('@')\n"
    "def ask(o):\n text = Path('p.txt').read_text()\n Path('p.txt').write_text(text + ' ')\n return text[0]",
    "file that appears": "Path('x.txt').unlink(True)\nif @ == 2: Path('x.txt').touch()\n"
    "def ask(o): return 1 + os.path.exists(f'{min(o)}.txt')",
    "counted files": "Path('in/2').unlink(True), Path('in/1').touch(), Path('in/@').touch()\nimport glob\n"
    "def ask(o): return len(glob.glob('in/*'))",
    "import by name": "import importlib\nsys.modules.pop('own', None), Path('own.py').write_text('K = @' + ' ' * @)\n"
    "def ask(o): return importlib.import_module('own').K",
    "loaded by name": "import importlib\nsys.modules.pop('own', None), Path('own.py').write_text('K = @' + ' ' * @)\n"
    "import own\ndef ask(o): return importlib.import_module('own').K",
    "dated log": "import datetime\nLOG = f'log_{datetime.datetime.now():%Y%m%d_%H%M%S_%f}.txt'\n"
    "def ask(o):\n with open(LOG, 'a') as log: print(o, file=log)\n return @",
    "temporary folder": "import tempfile\nD = tempfile.mkdtemp(dir='.')\n"
    "def ask(o): return Path(D, 'x').write_text('x') * @",
    "round reading of a clock": "import time\nbegan = round(time.time(), 3)\ndef ask(o): return began and @",
    "file and log": "S = {'log': 'log.txt', 'prompt': Path('p.txt')}\nS['prompt'].write_text('@')\ndef ask(o):\n"
    " with open(S['log'], 'a') as log: print(o, file=log)\n path = S['prompt']\n return path.read_text()",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setenv("ASKED_MODEL", "")
    monkeypatch.setenv("MODEL_KEY", "")
    Path("in").mkdir(), Path("own.py").touch()
    yield
    sys.modules.pop("own", None)


def effect_of(source):
    names = {"__name__": "__main__"}
    exec(OPENING + source, names)
    return order_effect(names["ask"], [["x", "y"]], returns="value", cache="cache.jsonl", deterministic=True)


@pytest.mark.parametrize("case", CASES)
def test_a_change_gives_new_replies_and_no_change_gives_no_call(case):
    effects = [effect_of(CASES[case].replace("@", digit)) for digit in "1212"]
    assert [float(effect.records[0].calls[0].reply.value) for effect in effects] == [1, 2, 1, 2]
    assert [effect.calls for effect in effects] == [2, 2, 0, 0]


def test_a_file_that_is_edited_during_a_run_is_not_taken_for_the_same():
    Path("p.txt").write_text("old")

    def ask(items):
        return Path("p.txt").read_text()

    options = {"returns": "value", "cache": "cache.jsonl"}
    order_effect(ask, [["x"]], progress=lambda share: Path("p.txt").write_text("new"), **options)
    assert order_effect(ask, [["x"]], **options).records[0].calls[0].reply.value == "new"


def run(ask, lists=("xy",), **options):
    effect = order_effect(
        ask, list(map(list, lists)), returns="value", cache="cache.jsonl", deterministic=True, **options
    )
    return effect.calls, {call.reply.value for record in effect.records for call in record.calls}


@pytest.mark.parametrize("threads", [1, 4])
def test_a_file_that_is_read_once_and_kept_counts_for_all_later_replies(threads):
    def script():
        text = cache(lambda number: Path(f"v{number}").read_text())
        return lambda items: text(2)

    Path("v2").write_text("old")
    ask = script()
    assert [run(ask, [each], threads=threads) for each in ("xy", "ab")] == [(2, {"old"})] * 2
    Path("v2").write_text("new")
    assert run(ask, ["cd"]) == (2, {"old"})
    assert [run(script(), ["xy", "ab", "cd"], threads=threads) for _ in range(2)] == [(6, {"new"}), (0, {"new"})]


def test_keys_and_files_that_the_calls_write_cost_nothing_and_a_harmless_edit_can_be_accepted():
    def ask(items):
        key, count, prompt = (Path(f"{name}{len(items)}.txt") for name in ("key", "count", "prompt"))
        so_far = count.read_text()
        if items[0] == "y":
            count.write_text(so_far + "1")
        return key.read_text() and prompt.read_text().strip()

    Path("count2.txt").touch(), Path("prompt2.txt").write_text("a"), Path("key2.txt").write_text("sk-0123456789ab")
    assert run(ask) == (2, {"a"})
    Path("key2.txt").write_text("sk-ba9876543210")
    assert run(ask) == (0, {"a"})
    Path("prompt2.txt").write_text("a\n")
    assert [run(ask, same_as="earlier"), run(ask)] == [(0, {"a"})] * 2
    Path("prompt2.txt").write_text("b")
    assert run(ask) == (2, {"b"})


def test_the_output_of_a_program_that_a_call_starts_is_no_input():
    def ask(items):
        name = f"out{len(items)}"
        subprocess.run([sys.executable, "-c", f"open({name!r}, 'w').write({items[0]!r})"], check=True)
        return Path(name).read_text()

    assert [run(ask), run(ask)] == [(2, {"x", "y"}), (0, {"x", "y"})]


def test_a_new_process_pays_neither_for_the_data_of_libraries_nor_for_its_clocks():
    objects = [CASES[name].replace("@", "1") for name in ("forest", "k-d tree", "graph", "loader", "schema", "file")]
    objects.append(
        "from sklearn.feature_extraction.text import TfidfVectorizer\nit = TfidfVectorizer().fit(['cat dog'])"
    )
    script = "".join(f"{each}\nkept.append((ask, it))\n" for each in objects)
    Path("script.py").write_text(
        f"{OPENING}import datetime, logging, random, time, permlab\nkept = []\n{script}"
        "began, ticks, stamp = time.perf_counter(), time.monotonic(), datetime.datetime.now().isoformat()\n"
        "facts, logger, generator = {'start': time.time()}, logging.getLogger('mine'), random.Random()\n"
        "def outer(o): return logger.debug('', began, ticks, stamp, facts, generator, kept) or 0\n"
        "print(permlab.order_effect(outer, [['x', 'y']], cache='cache.jsonl', deterministic=True).calls)"
    )
    environments = [os.environ | {"PYTHONHASHSEED": seed} for seed in "01"]
    assert [int(subprocess.check_output([sys.executable, "script.py"], env=each)) for each in environments] == [2, 0]


def test_a_number_or_a_date_that_was_typed_is_no_reading_of_a_clock():
    values = [round(time.monotonic() - 0.5, 1), round(time.monotonic() - 0.7, 1), 1 / 3, 1 / 7]
    values += ["2020-01-01T10:00:00", "2020-01-02T10:00:00"]
    assert [effect_of(f"K = {value!r}\ndef ask(o): return K").calls for value in values] == [2] * 6


DRIFTING = """
prompt, heat, model = "", @, None
def ask(items):
    global heat, model
    model = model or [0]
    heat += 1
    return heat + model[0] + len(prompt)
"""


def test_what_the_calls_change_costs_no_second_payment_and_is_not_taken_for_another_start():
    def script(heat):
        names = {"__name__": "__main__"}
        exec(DRIFTING.replace("@", heat), names)
        for names["prompt"] in ("one", "another", "one"):
            yield order_effect(
                names["ask"], [["x", "y"]], returns="value", cache="cache.jsonl", deterministic=True
            ).calls
        if names["model"]:
            names["model"][0] = 5
            yield order_effect(
                names["ask"], [["x", "y"]], returns="value", cache="cache.jsonl", deterministic=True
            ).calls

    assert [list(script(heat)) for heat in "002"] == [[2, 2, 0, 2], [0, 0, 0], [2, 2, 0, 2]]


def test_a_file_that_appears_for_one_list_of_many_is_noticed():
    def ask(items):
        return Path("in", min(items)).exists()

    lists = [[f"a{number}", "b"] for number in range(100)]
    assert [run(ask, lists), run(ask, lists)] == [(200, {False}), (0, {False})]
    Path("in/a57").touch()
    assert run(ask, lists)[1] == {False, True}


@pytest.mark.parametrize("path", ["Path(tempfile.mkdtemp(dir='.'), 'p')", "Path(f'p{time.time()}')"])
def test_a_file_that_is_read_counts_although_its_name_is_new_in_each_process(path, monkeypatch):
    for digit in "12":
        monkeypatch.setattr("permlab._core.dependencies._THIS_PROCESS", digit)
        source = f"import tempfile, time\nP = {path}\nP.write_text('{digit}')\ndef ask(o): return P.read_text()"
        assert effect_of(source).records[0].calls[0].reply.value == digit


def test_a_module_that_is_edited_and_not_loaded_again_leaves_no_stale_reply():
    source, replies = "import importlib\ndef ask(o): return importlib.import_module('own').K", []
    for text, is_loaded_again in [("K = 1", True), ("K = 22", False), (None, True)]:
        if text:
            Path("own.py").write_text(text)
        if is_loaded_again:
            sys.modules.pop("own", None)
        replies.append(effect_of(source).records[0].calls[0].reply.value)
    assert replies == [1, 1, 22]
