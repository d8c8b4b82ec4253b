import json
import shutil
import socket

import pytest

from permlab import cli, load_run
from permlab.cli.launcher import choose_port, streamlit_settings
from permlab.runs.store import find_run
from permlab.runs.sweeps.store import stored_sweeps, sweep_runs


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*words):
        monkeypatch.setattr("sys.argv", ["permlab", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def busy_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


def test_train_stores_the_run_that_it_reports(command):
    code, out, _ = command("train", "MAX", "sort", "--steps", 4, "-o", "width=8", "--penalty", "strength=2", "--json")
    report = json.loads(out)
    run = load_run(report["folder"])
    assert (code, run.steps, run.settings.options["width"], run.settings.penalty.strength) == (0, 4, 8, 2)
    assert report["metrics"] == run.metrics
    assert find_run("max-sort-birkhoff-1").state == "finished"
    assert "already holds a run" in command("train", "max", "mlp", "--out", report["folder"])[2]
    _, out, _ = command("lipschitz", "--run", "max-sort-birkhoff-1", "--json")
    assert json.loads(out)["upper"] == pytest.approx(run.key.norm().item())


@pytest.mark.slow
def test_strength_stores_its_sweep(command):
    _, out, _ = command("strength", "first-large", "mlp", "--strengths", "0, 0.01, 100", "-o", "steps=100")
    assert "Order carries information" in out
    assert len(sweep_runs(stored_sweeps()["first-large-mlp-1"])) == 3
    shutil.rmtree(find_run("first-large-mlp-birkhoff-2").folder)
    command("train", "first-large", "mlp", "--steps", 1, "--penalty", "birkhoff")  # it takes the freed name
    assert len(sweep_runs(stored_sweeps()["first-large-mlp-1"])) == 2


def test_lipschitz_says_what_kind_each_number_is(command):
    code, out, _ = command("lipschitz", "-1 0 -1; 0 1 1", "-n", 2)
    assert code == 0
    assert all(word in out for word in ("proven", "witnessed", "sampled", "0.618034", "Universal for n = 2"))
    report = json.loads(command("lipschitz", "fan4", "-n", 4, "--json")[1])
    assert (report["collides"], report["universal"], report["only_by_rounding"]) == (True, True, True)


def test_lipschitz_saves_a_certificate_and_checks_it(command, tmp_path):
    file = tmp_path / "proof.json"
    report = json.loads(command("lipschitz", "fan4", "--save-certificate", file, "--json")[1])
    checked = json.loads(command("lipschitz", "--check-certificate", file, "--json")[1])
    assert checked["lower_proven"] == report["lower_proven"] == pytest.approx(0.5176, abs=1e-4)
    assert "The certificate holds" in command("lipschitz", "fan4", "--check-certificate", file)[1]
    for arguments, fault in ((["fan5"], "another key"), (["-n", 4], "only 3 points")):
        code, _, err = command("lipschitz", *arguments, "--check-certificate", file)
        assert code != 0 and fault in err


@pytest.mark.slow
def test_lipschitz_certifies_a_formula_refuses_to_certify_a_collision_and_takes_large_sets(command, tmp_path):
    assert "bound 0.6180" in command("lipschitz", "I1", "-n", 2, "--save-certificate", tmp_path / "two.json")[2]
    assert "has a collision" in command("lipschitz", "I1", "--save-certificate", tmp_path / "none.json")[2]
    assert [file.name for file in tmp_path.glob("*.json")] == ["two.json"]
    assert "differ in 16 points" in command("lipschitz", "random64x256", "-n", 3000)[1]


@pytest.mark.slow
def test_reproduce_proves_the_table_of_universal_keys_up_to_seven_points(command):
    rows = json.loads(command("reproduce", "universal-keys", "--json")[1])["rows"]
    both_sides = {(row["d"], row["n"]): (row["enough"], row["needed"]) for row in rows}
    least = {(2, 2): 3, (2, 3): 4, (2, 4): 4, (2, 5): 5, (2, 6): 6, (2, 7): 6, (3, 4): 7}
    assert [both_sides[size] for size in least] == [(f"{columns}, proved",) * 2 for columns in least.values()]


def test_doctor_passes_here_and_fails_on_a_busy_port(command, busy_port):
    code, out, _ = command("doctor", "--json")
    assert (code, json.loads(out)["passed"]) == (0, True)
    code, out, _ = command("doctor", "--port", busy_port, "--json")
    assert (code, [check["name"] for check in json.loads(out)["checks"] if check["status"] == "problem"]) == (
        1,
        ["port"],
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train", "sorting", "mlp"], "unknown task 'sorting'"),
        (["train", "max", "mlp", "--device", "cuda:99"], "GPU"),
        (["train", "max", "mlp", "-o", "width"], "write name=value"),
        (["train", "max", "mlp", "-o", "seed=1"], "unknown option"),
        (["train", "max", "mlp", "--penalty", "measure=nowhere"], "no layer named 'nowhere'"),
        (["lipschitz", "1 nan; 0 1"], "NaN"),
        (["lipschitz", "I1", "-n", 10_001], "from 1 to 10,000"),
        (["lipschitz", "--run", "recorded-max-mlp"], "has no key"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_run(command, home, words, message):
    code, _, err = command(*words)
    assert (code, err.count("\n")) == (2, 1)
    assert message in err
    assert not home.exists()


def test_a_busy_port_is_named_or_passed_over(command, busy_port, monkeypatch):
    code, _, err = command("dashboard", "--port", busy_port)
    assert code == 2
    assert f"port {busy_port} is busy" in err
    monkeypatch.setattr("permlab.cli.launcher.DEFAULT_PORT", busy_port)
    assert choose_port(None) > busy_port


def test_with_no_arguments_the_dashboard_opens_on_loopback_and_reports_nothing(command, monkeypatch):
    calls = []
    monkeypatch.setattr("permlab.cli.commands.dashboard.serve", lambda *how: calls.append(how))
    command()
    [(host, _, browser, _, any_user)] = calls
    assert (host, browser, any_user) == ("127.0.0.1", True, False)
    assert streamlit_settings(host)["browser.gatherUsageStats"] is False
