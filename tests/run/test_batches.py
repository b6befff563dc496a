"""What a run keeps, skips and reports."""

import json
import shutil

from tests.support.command import until

SQUARE = """
import json, sys
json.dump({"square": int(sys.argv[1]) ** 2}, open("result.json", "w"))
open("scratch.tmp", "w").close()
print("squared", sys.argv[1])
"""
BATCH = """
name = "squares"
files = ["square.py"]
outputs = ["result.json"]
[[variant]]
command = ["python3", "square.py", "{n}"]
[jobs]
grid = { n = [2, 3] }
"""


def tree(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def squares(stoker, batch=BATCH):
    stoker.write("project/square.py", SQUARE)
    return stoker.write("project/batch.toml", batch)


def test_batch_file_runs_to_collected_results(stoker):
    assert "Outputs are in .stoker/results/squares/" in stoker("run", squares(stoker))
    expected = {"n=2/result.json": '{"square": 4}', "n=3/result.json": '{"square": 9}'}
    assert json.loads((stoker.folder / ".stoker/results/squares/n=3/result.json").read_text()) == {"square": 9}
    for number, name in enumerate(("squares", "project/batch.toml")):
        assert stoker.json("results", name, "--to", f"out{number}")["collected"] == 2
        assert tree(stoker.folder / f"out{number}") == expected
    assert stoker("logs", "n=3") == "squared 3\n"
    assert set(tree(stoker.folder / "project")) == {"batch.toml", "square.py"}
    assert not list((stoker.folder / ".stoker/work").iterdir())


def test_job_is_done_once_and_is_new_only_when_it_changes(stoker):
    def ran(*flags):
        summary = stoker.json("run", "project/batch.toml", *flags)
        return summary["jobs"]["done"] - summary["skipped"]

    squares(stoker)
    assert ran() == 2
    assert "2 skipped as done (--restart redoes them)" in stoker("run", "project/batch.toml", "--cpus", 2)
    squares(stoker, BATCH.replace("[2, 3]", "[4, 3]"))
    assert ran() == 1
    assert sorted(path.name for path in (stoker.folder / ".stoker/results/squares").iterdir()) == ["n=3", "n=4"]
    stoker.write("project/square.py", SQUARE.replace("** 2", "** 3"))
    assert ran() == 2
    squares(stoker)
    assert ran() == 0
    assert (stoker.folder / ".stoker/results/squares/n=3/result.json").read_text() == '{"square": 9}'
    assert ran("--restart") == 2


def test_moving_the_whole_folder_keeps_the_work(stoker):
    stoker.folder /= "before"
    stoker("run", *stoker.commands("echo x >> ran"))
    stoker.folder = stoker.folder.rename(stoker.folder.with_name("after"))
    assert "1 skipped" in stoker("run", "--from", "jobs.txt")


def test_editing_a_script_does_not_change_the_batch_that_is_running(stoker):
    stoker.write("job.sh", f"{until(stoker.folder / 'go')}; echo old > out")
    batch = '[[variant]]\ncommand = ["sh", "job.sh"]\ncpus = 2\n[jobs]\ngrid = { n = [1, 2] }'
    run = stoker.start("run", stoker.write("b.toml", batch))
    run.says("start")
    stoker.write("job.sh", "echo new > out")
    stoker.write("go")
    run.ends()
    stoker("results", "--to", "out")
    assert tree(stoker.folder / "out") == {"n=1/out": "old\n", "n=2/out": "old\n"}


def test_each_file_and_table_give_jobs_whose_values_stay_data(stoker):
    stoker.write("data/a b.txt", "one")
    stoker.write("rows.csv", "word\n007\n$(touch hacked); 'x'\n")
    batch = """
        outputs = ["out"]
        [[variant]]
        command = ["sh", "-c", "cat {file} > out; printf ' %s' {word} >> out"]
        [jobs]
        each_file = "data/*.txt"
        table = "rows.csv"
    """
    stoker("run", stoker.write("b.toml", batch))
    stoker("results", "--to", "out")
    assert sorted(tree(stoker.folder / "out").values()) == ["one $(touch hacked); 'x'", "one 007"]


def test_large_file_is_linked_not_copied_and_is_no_output(stoker):
    with (stoker.folder / "data.bin").open("wb") as file:
        file.truncate(256 << 20)
    batch = 'files = ["data.bin"]\n[[variant]]\ncommand = ["sh", "-c", "readlink data.bin > link"]'
    assert "Looking for changes in the batch's files" in stoker("run", stoker.write("b.toml", batch))
    stoker("results", "--to", "out")
    assert tree(stoker.folder / "out") == {"job/link": f"{stoker.folder / 'data.bin'}\n"}


def test_job_that_writes_no_output_fails_and_its_folder_is_kept(stoker):
    summary = stoker.json("run", squares(stoker, BATCH.replace('["result.json"]', '["model.pt"]')), status=1)
    failure = summary["failures"][0]
    assert "did not write model.pt" in failure["text"]
    assert "result.json" in tree(stoker.folder / failure["folder"])


def test_failures_are_reported_kept_and_retried_on_request(stoker):
    flaky = "seq 1 30 >&2; echo x >> tries; test $(wc -l < tries) -ge 4"
    command = ("run", *stoker.commands("true", flaky))
    output = stoker(*command, "--retries", 1, status=1)
    assert "Failed: line-2: exit status 1" in output and "  | 21\n" in output and "  | 20\n" not in output
    assert len(stoker.lines("tries")) == 2
    assert "1 failed earlier (--retry-failed" in stoker(*command, status=1)
    assert len(stoker.lines("tries")) == 2
    assert "1 succeeded, 0 failed, 1 skipped" in stoker(*command, "--retry-failed", "--retries", 1)
    assert [attempt["outcome"] for attempt in stoker.json("why", 2)["attempts"]] == [*["failed"] * 3, "succeeded"]


def test_commands_come_from_standard_input_and_their_outputs_are_what_they_print(stoker):
    stoker("run", "--from", "-", stdin="echo a\necho a; echo b >&2\n")
    stoker("results", "stdin", "--to", "out")
    assert tree(stoker.folder / "out") == {
        "line-1/stdout.txt": "a\n",
        "line-1/stderr.txt": "",
        "line-2/stdout.txt": "a\n",
        "line-2/stderr.txt": "b\n",
    }


def test_batches_share_a_directory_without_mixing(stoker):
    stoker("run", "--name", "first", "--", "echo", "1")
    stoker("run", "--name", "second", "--", "echo", "2")
    assert stoker.json("status")["other_batches"] == ["first"]
    assert (stoker("logs", 1), stoker("logs", 1, "--batch", "first")) == ("2\n", "1\n")
    assert "holds second and first" in stoker("results", "third", "--to", "out", status=2)


def test_users_own_files_in_the_state_directory_are_left_alone(stoker):
    theirs = [stoker.write(name, "mine") for name in ("work/notes", "results/squares/plot", "logs/x", "outputs/y")]
    stoker("run", squares(stoker), "--dir", ".")
    stoker("run", squares(stoker), "--dir", ".", "--restart")
    assert all(stoker.lines(name) == ["mine"] for name in theirs)
    assert not (stoker.folder / ".gitignore").exists()
    checkpoint = stoker.write("other/outputs/0/1/checkpoint", "mine")
    assert "would write over" in stoker("run", squares(stoker), "--dir", "other", status=2)
    assert stoker.lines(checkpoint) == ["mine"]


def test_state_that_cannot_be_written_stops_the_run_and_blames_no_job(stoker):
    command = ("run", "--cpus", 2, *stoker.commands("rm -r .stoker/logs; touch .stoker/logs", "true"))
    assert "Finished jobs are kept" in stoker(*command, status=1)
    (stoker.folder / ".stoker/logs").unlink()
    assert "0 failed" in stoker(*command)


def test_outputs_that_were_deleted_are_not_passed_off_as_collected(stoker):
    stoker("run", squares(stoker))
    shutil.rmtree(stoker.folder / ".stoker/outputs")
    assert "--restart makes them again" in stoker("results", "--to", "out", status=1)


def test_job_cannot_change_its_large_input_and_fails_if_it_changes_a_linked_file(stoker):
    for name in ("input.bin", "shared.bin"):
        (stoker.folder / name).write_bytes(bytes(16 << 20))
    batch = 'files = ["shared.bin"]\n[[variant]]\ncommand = ["sh", "-c", "echo new > %s"]\n[jobs]\neach_file = "in*"'
    stoker("run", stoker.write("b.toml", batch % "{file}"))
    assert (stoker.folder / "input.bin").stat().st_size == 16 << 20
    assert stoker.lines(".stoker/results/b/input.bin/input.bin") == ["new"]
    assert "the original of shared.bin was changed" in stoker(
        "run", stoker.write("b.toml", batch % "shared.bin"), status=1
    )


def test_results_name_files_that_an_earlier_collection_left(stoker):
    batch = '[[variant]]\ncommand = ["sh", "-c", "%s"]\n[jobs]\ngrid = { n = [1, 2] }'
    stoker("run", stoker.write("b.toml", batch % "touch old # {n}"))
    assert stoker.json("results", "--to", "out")["stale"] == []
    stoker("run", stoker.write("b.toml", batch % "touch new; test {n} = 1"), status=1)
    assert "not these results: n=1/old and n=2/old" in stoker("results", "--to", "out")


def test_job_that_locks_its_files_harms_only_itself(stoker):
    stoker.obey_permissions()
    script = "mkdir o; touch o/f; chmod {mode} o/f; chmod 555 o ."
    batch = f'[[variant]]\ncommand = ["sh", "-c", "{script}"]\n[jobs]\ngrid = {{ mode = ["444", "000"] }}'
    for _ in range(2):
        output = stoker("run", stoker.write("b.toml", batch), "--restart", status=1)
        assert "1 succeeded, 1 failed" in output and "its outputs could not be kept" in output
    assert (stoker.folder / ".stoker/results/b/mode=444/o/f").exists()
    assert not list((stoker.folder / ".stoker/work").iterdir())


def test_finished_batch_can_be_read_without_write_access(stoker):
    stoker("run", "--", "echo", "kept")
    stoker.obey_permissions()
    (stoker.folder / ".stoker").chmod(0o555)
    assert stoker("logs", 1) == "kept\n"
    assert stoker.json("results", "--to", "out")["collected"] == 1
    stoker("run", "--", "echo", "more", status=1)


def test_run_whose_state_is_deleted_says_so(stoker):
    assert "was moved or deleted" in stoker("run", "--", "rm", "-r", ".stoker", status=1)
