import csv
import io
import os
import pty
import subprocess
import sys
import termios
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import accumulate
from statistics import fmean

import pytest
from django.core.management import CommandError, call_command

from tests.support.needs import need_data

NODES = "name,gpu_model,gpus,vram_gb,cpus,ram_gb,storage_gb\n"
ONE_NODE = NODES + "a,A100,8,40,64,512,8000\n"
THREE_NODES = ONE_NODE + "b,A100,8,40,64,512,8000\nc,A40,4,48,32,256,2000\n"
JOBS = "id,submitted,gpus,hours,actual_hours,priority,gpu_model,flexibility\n"
T0 = "2027-03-01T12:00Z"  # a Monday, 09:00 in Santiago
HOUR, GAP = timedelta(hours=1), timedelta(minutes=5)


def run(nodes, jobs, *options):
    out, err = io.StringIO(), io.StringIO()
    arguments = f"--nodes={nodes}", f"--jobs={jobs}", *options
    call_command("simulate_queue", *arguments, stdout=out, stderr=err)
    return list(csv.DictReader(io.StringIO(out.getvalue()))), err.getvalue()


@pytest.fixture
def files(tmp_path):
    def write(jobs, nodes=ONE_NODE, header=JOBS):
        (tmp_path / "nodes.csv").write_text(nodes, encoding="utf-8")
        (tmp_path / "jobs.csv").write_text(header + "\n".join(jobs), encoding="utf-8")
        return tmp_path / "nodes.csv", tmp_path / "jobs.csv"

    return write


@pytest.fixture
def starts(files):
    """Each job's start, as `DD HH:MM` in UTC."""

    def simulate(*jobs, nodes=ONE_NODE, strategy="backfill"):
        rows, _ = run(*files(jobs, nodes), f"--strategy={strategy}")
        return {row["id"]: row["start"][8:16].replace("T", " ") for row in rows}

    return simulate


def test_it_prints_each_job_in_the_files_order_with_times_in_utc(files):
    rows, _ = run(*files(["late,2027-03-01T10:00-03:00,12,1.5", f"first,{T0},8,2"], THREE_NODES))
    assert list(rows[0]) == ["id", "nodes", "gpus", "submitted", "start", "end"]
    assert [",".join(row.values()) for row in rows] == [
        "late,a+b,12,2027-03-01T13:00:00Z,2027-03-01T14:05:00Z,2027-03-01T15:35:00Z",
        "first,a,8,2027-03-01T12:00:00Z,2027-03-01T12:00:00Z,2027-03-01T14:00:00Z",
    ]


def test_the_portal_backfills_and_fcfs_does_not(starts):
    jobs = f"half,{T0},4,10", f"all,{T0},8,1", f"small,{T0},4,1"
    assert starts(*jobs) == {"half": "01 12:00", "all": "01 22:05", "small": "01 12:00"}
    assert starts(*jobs, strategy="fcfs")["small"] == "01 23:10"


@pytest.mark.parametrize(("hours", "first"), [(23, "low"), (25, "high")])
def test_priority_postpones_a_slot_only_until_it_is_within_24_hours(starts, hours, first):
    found = starts(f"holder,{T0},8,{hours}", f"low,{T0},8,1,,P3", f"high,{T0},8,1,,P1")
    assert min(["low", "high"], key=found.get) == first


@pytest.mark.parametrize(("arrives", "first"), [("08T11:59", "high"), ("08T12:00", "low")])
def test_a_slot_is_firm_once_it_has_waited_seven_days(starts, arrives, first):
    found = starts(f"holder,{T0},8,300", f"low,{T0},8,1,,P3", f"high,2027-03-{arrives}Z,8,1,,P1")
    assert min(["low", "high"], key=found.get) == first


def test_fcfs_ignores_priority(starts):
    found = starts(f"holder,{T0},8,48", f"low,{T0},8,1,,P3", f"high,{T0},8,1,,P1", strategy="fcfs")
    assert found["low"] < found["high"]


@pytest.mark.parametrize("strategy", ["backfill", "fcfs"])
def test_the_queue_moves_up_when_a_job_ends_early(starts, strategy):
    assert starts(f"a,{T0},8,10,1", f"b,{T0},8,1", strategy=strategy)["b"] == "01 13:05"


def test_the_planner_is_not_told_that_a_job_will_end_early(starts):
    found = starts(f"half,{T0},4,2", f"all,{T0},8,1", f"cautious,{T0},4,10,1")
    assert found["cautious"] > found["all"]


@pytest.mark.parametrize(("actual", "end"), [("9", "14:00"), ("0.5", "12:30"), ("0", "12:00")])
def test_a_job_ends_when_it_is_done_or_at_its_limit(files, actual, end):
    [row], _ = run(*files([f"a,{T0},8,2,{actual}"]))
    assert row["end"] == f"2027-03-01T{end}:00Z"


@pytest.mark.parametrize("strategy", ["backfill", "fcfs"])
@pytest.mark.parametrize(
    ("flexibility", "start"),
    [
        ("", "26 23:00"),
        ("Holidays + nights", "26 23:00"),
        ("nights+weekends", "28 03:00"),
        ("none", "29 12:00"),
    ],
)
def test_flexibility_counts_in_santiago_with_chiles_holidays(starts, strategy, flexibility, start):
    good_friday_night = f"a,2027-03-26T20:00-03:00,1,1,,,,{flexibility}"
    assert starts(good_friday_night, strategy=strategy) == {"a": start}


def test_a_job_runs_on_the_model_that_it_names(files):
    jobs = [f"1,{T0},1,1,,,a40", f"2,{T0},1,1,,,A100", f"3,{T0},8,1,,,any"]
    rows, _ = run(*files(jobs, THREE_NODES))
    assert [row["nodes"] for row in rows] == ["c", "a", "b"]


def test_the_summary_gives_waits_by_priority_and_the_share_of_gpu_time(files):
    # Each takes the node for an hour with its gap, so the nth waits n hours.
    jobs = [f"{n},{T0},8,1,{55 / 60},{'P1' if n == 20 else 'P3'}" for n in range(21)]
    _, summary = run(*files(jobs), "--strategy=fcfs")
    assert [" ".join(line.split()) for line in summary.splitlines()] == [
        "Priority Jobs Mean wait 95th percentile",
        "P1 1 20.0 h 20.0 h",
        "P3 20 9.5 h 18.0 h",
        "All 21 10.0 h 19.0 h",
        "GPU time used: 92.0% of 8 GPUs over 20.9 h",
    ]


WITH_PROJECT = "id,submitted,gpus,hours,project\n"
FLOOD = [*(f"f{n},{T0},8,24,Flood" for n in range(20)), "one,2027-03-01T12:01Z,8,24,Glaciers"]


@pytest.mark.parametrize(
    ("options", "wait"),
    [([], "24.1"), (["--no-turns"], "481.6"), (["--strategy=fcfs"], "481.6")],
)
def test_projects_take_turns_and_the_summary_gives_each_ones_wait(files, options, wait):
    _, summary = run(*files(FLOOD, header=WITH_PROJECT), *options)
    heading, flood, glaciers = (line.split() for line in summary.splitlines()[-3:])
    assert (heading[0], flood[:2]) == ("Project", ["Flood", "20"])
    assert glaciers == ["Glaciers", "1", wait, "h", wait, "h"]


def test_an_endless_stream_of_new_projects_starves_nobody(files):
    old = [f"old{n},{T0},8,24,Old" for n in range(4)]
    times = (datetime.fromisoformat(T0) + n * 12 * HOUR for n in range(1, 80))
    stream = [f"new{n},{time.isoformat()},8,24,{n}" for n, time in enumerate(times)]
    rows, _ = run(*files([*old, *stream], header=WITH_PROJECT))
    assert rows[4]["start"] < rows[2]["start"]  # the first of the stream does get its turn
    assert rows[3]["start"] < rows[-1]["submitted"] < rows[-1]["start"]


def test_a_project_is_one_in_any_spelling_and_may_be_empty_or_odd(files):
    names = ["Visión  médica", "VISION MEDICA", "", "a\x1b[2J"]
    jobs = [f"{n},{T0},1,1,{name}" for n, name in enumerate(names)]
    _, summary = run(*files(jobs, header=WITH_PROJECT.replace("project", "Proyecto")))
    rows = [line.rsplit(maxsplit=5)[:2] for line in summary.splitlines()[-3:]]
    assert rows == [["(none)", "1"], ["a?[2J", "1"], ["Visión médica", "2"]]


def test_an_empty_project_column_is_like_none(files):
    jobs = [job.rsplit(",", 1)[0] for job in FLOOD]
    empty = run(*files([f"{job}," for job in jobs], header=WITH_PROJECT))
    assert empty == run(*files(jobs, header="id,submitted,gpus,hours\n"))
    assert "Project" not in empty[1]


def test_users_text_stays_text(files):
    jobs = [f"=1+1,{T0},1,1", f'"a,""b""\nc",{T0},1,1']
    rows, _ = run(*files(jobs, NODES + "@node,A100,8,40,64,512,8000"))
    assert [(row["id"], row["nodes"]) for row in rows] == [
        ("'=1+1", "'@node"),
        ('a,"b"\nc', "'@node"),
    ]


def test_files_are_read_as_a_spreadsheet_saves_them(files):
    nodes = "Name;GPU model;GPUs;VRAM (GB);CPUs;RAM (GB);Storage (GB)\na;A100;8,0;40 GB;64;512;8000"
    [row], _ = run(*files([f"1;{T0};8;1,5 h"], nodes, "\ufeffID;Submitted;GPUs;Hours\n"))
    assert row["end"] == "2027-03-01T13:30:00Z"


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (f"ok,{T0},1,1", "id 'ok' is also on row 2"),
        (f",{T0},1,1", "id is empty"),
        ("x,2027-03-01T12:00,1,1", "submitted '2027-03-01T12:00' has no offset"),
        ("x,01/02/2027 12:00Z,1,1", "submitted '01/02/2027 12:00Z' is not a date and time"),
        ("x,2027-02-30T12:00Z,1,1", "submitted '2027-02-30T12:00Z' is not a date and time"),
        (f"x,{T0},-8,1", "gpus '-8' must be a whole number, at least 1"),
        (f"x,{T0},1.5,1", "gpus '1.5' must be a whole number"),
        (f"x,{T0},17,1", "gpus '17' can never fit: at most 16 GPUs of one model"),
        (f"x,{T0},5,1,,,A40", "gpus '5' can never fit: at most 4 A40 GPUs"),
        (f"x,{T0},1,1,,,A10", "gpu_model 'A10' can never fit: the nodes have A100, A40"),
        (f"x,{T0},1", "hours is empty"),
        (f"x,{T0},1,0", "hours '0' must be more than 0"),
        (f"x,{T0},1,nan", "hours 'nan' is not a number"),
        (f"x,{T0},1,1e9", "hours '1e9' is more than a year"),
        (f'x,{T0},1,"1,250"', "hours '1,250' may be thousands or decimals"),
        (f"x,{T0},1,1,-1", "actual_hours '-1' is negative"),
        (f"x,{T0},1,1,,P4", "priority 'P4' must be P1, P2 or P3"),
        (f"x,{T0},1,1,,,,none+nights", "flexibility 'none+nights' must be none, or any of"),
    ],
)
def test_a_bad_job_is_refused_with_its_file_row_and_cause(files, job, message):
    with pytest.raises(CommandError) as refusal:
        run(*files([f"ok,{T0},1,1", job], THREE_NODES))
    assert f"jobs.csv: row 3: {message}" in str(refusal.value)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("A,A100,8,40,64,512,8000", "name 'A' is also on row 2"),
        ("b+c,A100,8,40,64,512,8000", "name 'b+c' must not contain +"),
        ("b,,8,40,64,512,8000", "gpu_model is empty"),
        ("b,A100,0,40,64,512,8000", "gpus '0' must be a whole number, at least 1"),
        ("b,A100,8,40,64,1 TB,8000", "ram_gb '1 TB' is not a number"),
        ("b,A100,8,40,64,512,8.000", "storage_gb '8.000' must be written without a thousands"),
    ],
)
def test_a_bad_node_is_refused_with_its_file_row_and_cause(files, node, message):
    with pytest.raises(CommandError) as refusal:
        run(*files([f"ok,{T0},1,1"], ONE_NODE + node))
    assert f"nodes.csv: row 3: {message}" in str(refusal.value)


def test_a_point_is_a_decimal_mark_unless_semicolons_suggest_thousands(files):
    [row], _ = run(*files([f"1,{T0},8,1.200"]))
    assert row["end"] == "2027-03-01T13:12:00Z"
    with pytest.raises(CommandError, match=r"row 2: hours '1\.200' may be thousands or decimals"):
        run(*files([f"1;{T0};8;1.200"], header="id;submitted;gpus;hours\n"))


def test_a_file_with_only_its_header_is_refused(files):
    with pytest.raises(CommandError, match="no jobs"):
        run(*files([]))
    with pytest.raises(CommandError, match="no nodes"):
        run(*files([f"ok,{T0},1,1"], NODES))


def installed(nodes, jobs, stderr=subprocess.PIPE):
    command = [sys.executable, "-m", "cluster_portal", "simulate_queue"]
    environment = {"PORTAL_DATA_DIR": str(jobs.parent / "data"), "LC_ALL": "C", "PYTHONUTF8": "0"}
    return subprocess.run(
        [*command, "--nodes", nodes, "--jobs", jobs],
        env=environment | {"HOME": str(jobs.parent)},
        stdout=subprocess.PIPE,
        stderr=stderr,
    )


def test_it_needs_no_set_up_stores_nothing_and_draws_no_bar_into_a_pipe(files, tmp_path):
    given = files([f"ñandú,{T0},1,1"])
    done = installed(*given)
    assert done.stdout.decode().splitlines()[1].startswith("ñandú,a,1,")
    assert done.stderr.startswith(b"Priority")
    assert set(tmp_path.iterdir()) == set(given)


def test_a_terminal_gets_a_progress_bar(files):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    done = installed(*files([f"a,{T0},1,1", f"b,{T0},1,1"]), stderr=terminal)
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"0/2" in shown
    assert len(done.stdout.splitlines()) == 3


def test_bad_input_exits_non_zero_with_one_message_and_no_output(files):
    done = installed(*files([f"a,{T0},1,1", f"b,{T0},800,1"]))
    [message] = done.stderr.decode().splitlines()
    assert (done.returncode, done.stdout) == (1, b"")
    assert "row 3: gpus '800' can never fit" in message


def checked_mean_wait(trace, strategy):
    """In hours, once the CSV alone has shown that every job ran in full, and on free GPUs."""
    nodes, jobs = need_data(f"{trace}-nodes.csv"), need_data(f"{trace}-jobs.csv")
    size = {n["name"]: int(n["gpus"]) for n in csv.DictReader(nodes.read_text().splitlines())}
    rows, _ = run(nodes, jobs, f"--strategy={strategy}")
    changes, waits = defaultdict(list), []
    for job, row in zip(csv.DictReader(jobs.read_text().splitlines()), rows, strict=True):
        start, end = datetime.fromisoformat(row["start"]), datetime.fromisoformat(row["end"])
        assert (row["id"], end - start) == (job["id"], float(job["hours"]) * HOUR)
        names = set(row["nodes"].split("+"))
        assert sum(size[name] for name in names) >= int(job["gpus"])
        for name in names:
            taken = size[name] if len(names) > 1 else int(job["gpus"])
            changes[name] += [(start, taken), (end + GAP, -taken)]
        waits.append((start - datetime.fromisoformat(job["submitted"])) / HOUR)
    for name in changes:
        assert max(accumulate(gpus for _, gpus in sorted(changes[name]))) <= size[name]
    assert min(waits) >= 0
    return fmean(waits)


@pytest.mark.parametrize("trace", ["itp05", "itp04"])
def test_a_real_trace_replays_with_no_overlap_and_waits_less_than_under_fcfs(trace):
    assert checked_mean_wait(trace, "backfill") < checked_mean_wait(trace, "fcfs")


def test_on_itp02_fcfs_waits_about_56_hours_and_the_portal_at_most_15():
    assert checked_mean_wait("itp02", "fcfs") == pytest.approx(56, abs=2)
    assert checked_mean_wait("itp02", "backfill") <= 15
