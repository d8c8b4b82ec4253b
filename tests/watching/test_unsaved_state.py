"""What cannot be saved and restored is kept from the measurement: shared objects, large tensors, and files."""

import math
import signal
import sys
import threading
from textwrap import dedent
from types import ModuleType

import pytest
import torch

import permlab
from watched_loops import batch, train

LIBRARY = """
import queue, threading, torch

class Schedule:
    def __init__(self, extra):
        self.extra, self.steps, self.seen, self.total = extra, 0, {"sizes": []}, torch.zeros(())
    def advance(self, x):
        self.steps += 1
        self.seen["sizes"].append(len(x))
        self.total += x.detach().mean()
        return self.steps + len(vars(self)["seen"]["sizes"]) + self.total.item()

class Worker:
    '''Its thread handles each job, as that of TensorBoard's writer does.'''
    def __init__(self):
        self.jobs, self.done, self.scale = queue.Queue(2), [], 1
        self.thread = threading.Thread(target=self.work, daemon=True)
        self.thread.start()
    def work(self):
        while (job := self.jobs.get()) is not None:
            self.done.append(job)
            if callable(job):
                job()
            elif isinstance(job, queue.SimpleQueue):
                job.put(len(self.done))
            self.jobs.task_done()
    def add_scalar(self, name, value):
        self.jobs.put((name, value))
        self.jobs.join()
    def ask(self):
        self.jobs.put((answered := threading.Event()).set)
        assert answered.wait(20)
        return len(self.done)
    def close(self):
        self.jobs.put(None)
        self.thread.join()

class Tokenizer:
    def __init__(self):
        self.lock, self.ids = threading.Lock(), {str(number): [number] for number in range(6000)}
    def __call__(self, text):
        with self.lock:
            return self.ids[text][0]
"""
"""It stands for an installed package, whose code `watch` does not read."""
SCHEDULE = "import library, threading\nschedule = library.Schedule({})\ndef factor(self, x): return schedule.advance(x)"
FILE = "import io, tempfile\nfile = {}\nfile.write(bytes(range(256)) * 9)\nfile.seek(0)\n"
PROTECTED = {
    "a lock": SCHEDULE.format("threading.Lock()"),
    "a thread": SCHEDULE.format("threading.current_thread()"),
    "a loader": SCHEDULE.format("torch.utils.data.DataLoader(range(9))"),
    "many parts": SCHEDULE.format("[[] for _ in range(6000)]"),
    "a method in a default": """
        import library, threading
        def factor(self, x, advance=library.Schedule(threading.Lock()).advance): return advance(x)""",
    "a progress bar": """
        import io, tqdm
        tqdm.tqdm.monitor_interval = 0
        bar = tqdm.tqdm(file=io.StringIO())
        def factor(self, x):
            bar.update()
            return bar.n""",
    "a loader that shuffles": """
        loader = torch.utils.data.DataLoader(range(99), shuffle=True, generator=torch.Generator().manual_seed(0))
        def factor(self, x): return next(iter(loader)).item()""",
    "an optimiser with a schedule and a lock": """
        import threading
        shift = torch.ones(3, requires_grad=True)
        optimizer = torch.optim.Adam([shift], 0.1)
        schedule, optimizer.lock = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9), threading.Lock()
        @torch.enable_grad()
        def factor(self, x):
            (shift * x.detach().mean()).square().sum().backward()
            optimizer.step()
            schedule.step()
            return shift.sum().item()""",
    "a module with a lock": """
        import threading
        norm = nn.BatchNorm1d(2)
        norm.lock = threading.Lock()
        def factor(self, x):
            norm(x.detach().flatten(0, 1))
            return norm.running_mean.sum() + norm.num_batches_tracked""",
    "a counter for several processes": """
        import multiprocessing
        calls = multiprocessing.Value("i", 0)
        def factor(self, x):
            with calls.get_lock():
                calls.value += 1
            return calls.value""",
    "a tensor that is copied at the first write": """
        bank = torch.zeros(2**22 + 1)
        def factor(self, x): return bank[:2].add_(1)[0].item()""",
    "a tensor to which torch writes": """
        table = torch.ones(2**21 + 1, 2)
        def factor(self, x):
            nn.functional.embedding((x.abs() * 99).long(), table, max_norm=1)
            return table[:999].sum().item()""",
    "a tensor in a long list": """
        totals = [torch.zeros(()) for _ in range(200)]
        def factor(self, x): return totals[150].add_(1).item()""",
    "a file that the training reads later": FILE.format("tempfile.TemporaryFile()")
    + "def factor(self, x):\n    file.write(b'a')\n    return file.read(1)[0] if self.training else 0",
}
HUGE = "2**28 + 1"
"""The system gives memory only to the pages that are written."""
TENSOR = (
    f"bank = torch.from_numpy(np.zeros({HUGE}, 'uint8'))\ndef factor(self, x):\n    {{}}\n    return bank[0].item()"
)
ARRAY = f"bank = np.zeros({HUGE}, 'uint8')\ndef factor(self, x):\n    {{}}\n    return bank[0].item()"
READ = "def factor(self, x): return file.read(1)[0]"
REFUSED = {
    "an item of a huge tensor": (TENSOR.format("bank[0] += 1"), "too large"),
    "the data of a huge tensor": (TENSOR.format("bank.data[:2].add_(1)"), "too large"),
    "a huge tensor as out": (TENSOR.format("torch.add(bank[:1], 1, out=bank[:1])"), "too large"),
    "a huge tensor in a list": (TENSOR.format("torch._foreach_add_([bank[:1]], 1)"), "too large"),
    "a huge tensor as an array": (TENSOR.format("bank.numpy()[0] += 1"), "too large"),
    "a huge array": (ARRAY.format("bank[0] += 1"), "too large"),
    "a huge array with at": (ARRAY.format("np.add.at(bank[:9], [0], 1)"), "too large"),
    "a huge array as a tensor": (ARRAY.format("torch.from_numpy(bank[:2]).add_(1)"), "too large"),
    "a huge array in a tuple": (
        f"banks = (np.zeros({HUGE}, 'uint8'),)\n"
        "def factor(self, x):\n    banks[0][0] += 1\n    return banks[0][0].item()",
        "too large",
    ),
    "a file for both": (FILE.format("tempfile.TemporaryFile()") + READ, "or a file"),
    "a named file": (FILE.format("tempfile.NamedTemporaryFile()") + READ, "or a file"),
    "a file in memory": (FILE.format("io.BytesIO()") + READ, "or a file"),
    "a method of a file": (
        FILE.format("io.BytesIO()") + "read = file.read\ndef factor(self, x): return file.closed + read(1)[0]",
        "or a file",
    ),
    "a file in a variable and a tuple": (
        FILE.format("io.BytesIO()") + "files = (file,)\ndef factor(self, x): return file.closed + files[0].read(1)[0]",
        "or a file",
    ),
    "a file in a library's object": (
        FILE.format("io.BytesIO()") + "import library\nreader = library.Schedule(file)\n"
        "def factor(self, x): return reader.extra.read(1)[0]",
        "or a file",
    ),
    "an answer in a queue": (
        "import library, queue\njobs = library.Worker().jobs\n"
        "def factor(self, x): return jobs.put(answer := queue.SimpleQueue()) or answer.get(timeout=20)",
        "another thread",
    ),
    "an answer of a thread": (
        "import library\nworker = library.Worker()\ndef factor(self, x): return worker.ask()",
        "another thread",
    ),
}  # fmt: skip
ORDINARY = {
    "a logger": "import logging\nlog = logging.getLogger('mine')\ndef factor(self, x): return log.warning('x') or 0",
    "a log file": FILE.format("tempfile.TemporaryFile()") + "def factor(self, x): return 0 * file.write(b'a')",
    "printing": "import io\nlog = io.StringIO()\ndef factor(self, x): return print(1, file=log, flush=True) or 0",
    "a writer": "import library\nworker = library.Worker()\ndef factor(self, x): return worker.add_scalar('a', 1) or 0",
    "a tokenizer": "import library\ntokenizer = library.Tokenizer()\ndef factor(self, x): return tokenizer('7')",
    "a loader's length": "loader = torch.utils.data.DataLoader(range(9))\ndef factor(self, x): return len(loader)",
    "a huge tensor": TENSOR.format("x = x + bank[:2]; x += bank.numpy()[0]"),
    "a huge array": ARRAY.format("x = x + torch.from_numpy(bank[:2]); x += 1"),
    "a library's object with a huge array": f"""
        import library
        vectors = library.Schedule(np.zeros({HUGE}, "uint8"))
        def factor(self, x): return float(vectors.extra[:9].sum())""",
    "a huge embedding": f"""
        table = nn.Embedding.from_pretrained(torch.from_numpy(np.zeros(({HUGE}, 1), "float16")))
        def factor(self, x): return table(torch.tensor(3)).item()""",
    "a deep teacher": """
        teacher = nn.Sequential(*(nn.Identity() for _ in range(500)))
        def factor(self, x): return teacher(x).mean()""",
}


@pytest.fixture(autouse=True)
def library(monkeypatch):
    module = ModuleType("library")
    module.__file__ = "site-packages/library.py"
    monkeypatch.setitem(sys.modules, "library", module)
    exec(dedent(LIBRARY), vars(module))
    yield module
    for thread in threading.enumerate():
        if isinstance(worker := getattr(getattr(thread, "_target", None), "__self__", None), module.Worker):
            worker.close()


def watched(model):
    with permlab.watch(model, batch()[0], every=2, budget=1e-9) as watcher:
        figures = []
        result = train(model, lambda loss: figures.append(watcher.step()), steps=4)
    return result, figures[-1]["orbit_variance"], watcher.problems


@pytest.mark.parametrize("program", (PROTECTED | ORDINARY).values(), ids=list(PROTECTED | ORDINARY))
def test_the_model_is_measured_and_trains_the_same(program, load):
    plain = train(load(program), steps=4)
    result, variance, problems = watched(model := load(program))
    assert (result, problems) == (plain, {})
    assert variance == pytest.approx(permlab.orbit_variance(model, batch()[0], samples=4).mean, rel=1e-4)


@pytest.mark.parametrize("name", REFUSED)
def test_the_model_is_refused_before_it_has_changed_anything(name, load):
    program, reason = REFUSED[name]
    plain = train(load(program), steps=4)
    result, variance, problems = watched(load(program))
    assert result == plain
    assert math.isnan(variance) and reason in problems["orbit variance"]
    assert "training mode" in problems["orbit variance"]


@pytest.mark.parametrize("name", PROTECTED | REFUSED)
def test_a_plain_call_would_be_noticed(name, load):
    program = PROTECTED.get(name) or REFUSED[name][0]
    plain, model = train(load(program), steps=4), load(program)
    assert train(model, lambda loss: model.factor(batch(3)[0] * 2), steps=4) != plain


def test_a_writer_gets_only_the_figures_of_the_training(load):
    watched(load(ORDINARY["a writer"]))
    (worker := sys.modules["program"].worker).jobs.join()
    assert len(worker.done) == 4


def test_what_a_thread_or_a_signal_does_to_a_shared_object_during_a_measurement_stays(load):
    model = load("""
        import library, signal
        worker = library.Worker()
        def factor(self, x):
            signal.raise_signal(signal.SIGTERM)
            return worker.scale + len(worker.done)""")
    worker, signals = sys.modules["program"].worker, []
    jobs = worker.jobs

    def handler(*_):
        worker.should_stop = True
        signals.append(jobs.put("a job"))
        while jobs.unfinished_tasks:
            pass

    earlier = signal.signal(signal.SIGTERM, handler)
    try:
        permlab.watch(model, batch()[0]).close()
    finally:
        signal.signal(signal.SIGTERM, earlier)
    assert worker.should_stop and len(worker.done) == len(signals) > 0


def test_another_thread_can_fill_a_large_array_during_a_measurement(load):
    model = load("""
        import threading
        bank = np.zeros(2**22 + 1)
        def fill(): bank[0] += 1
        def factor(self, x):
            (thread := threading.Thread(target=fill)).start()
            return thread.join() or 0""")
    with permlab.watch(model, batch()[0]) as watcher:
        assert watcher.problems == {}
    assert sys.modules["program"].bank[0] > 0


def test_the_classes_are_left_as_they_were(library, load):
    def members():
        return [dict(vars(each)) for each in (library.Worker, torch.Tensor, threading.Condition, threading.Thread)]

    before = members()
    watched(load(REFUSED["an answer of a thread"][0])), watched(load(ORDINARY["a huge tensor"]))
    assert members() == before
