"""The inline cluster is for debuggers and unit tests."""

import bdb
import os

import pytest

import aiomr


def test_tasks_run_here_in_order_on_more_than_one_split(inline, capsys):
    def mapper(position, item):
        print(position)
        yield os.getpid(), aiomr.task().index

    pairs = aiomr.from_items(["a", "b" * 10_000, "c", "d" * 99_000]).map(mapper).collect()
    assert {pid for pid, _ in pairs} == {os.getpid()}
    assert len({index for _, index in pairs}) > 1
    assert capsys.readouterr().out.split() == ["0", "1", "2", "3"]


def test_the_users_exception_is_the_cause(inline):
    with pytest.raises(aiomr.JobFailed) as caught:
        aiomr.from_items([{}]).map(lambda _, row: [(row["name"], 1)]).collect()
    assert isinstance(caught.value.__cause__, KeyError)


def test_breakpoint_stops_in_the_mapper(run_script):
    source = """
        import aiomr

        def mapper(position, item):
            breakpoint()
            yield item, position

        with aiomr.inline():
            print(aiomr.from_items(["pear"]).map(mapper).collect())
    """
    output = run_script(source, input="p item.upper()\nc\n").stdout
    assert "'PEAR'" in output and "[('pear', 0)]" in output


def test_quitting_the_debugger_is_not_retried(inline):
    def mapper(position, item):
        raise bdb.BdbQuit

    with pytest.raises(aiomr.JobFailed) as caught:
        aiomr.from_items([1]).map(mapper).run()
    assert caught.value.job.stats["attempts"] == 2  # planning, and one map


def test_ctrl_c_cancels_the_job_and_the_cluster_goes_on(inline):
    def mapper(position, item):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        aiomr.from_items(range(4)).map(mapper).run()
    assert [job.state for job in inline.jobs()] == ["cancelled"]
    assert aiomr.from_items(list("ab")).collect() == [(0, "a"), (1, "b")]


def test_it_opens_no_socket_and_starts_no_process(run_script):
    source = """
        import sys, aiomr
        seen = []
        sys.addaudithook(lambda name, _: name in ("socket.bind", "subprocess.Popen") and seen.append(name))
        with aiomr.inline():
            aiomr.from_items(list("aba")).map(lambda _, v: [(v, 1)]).reduce(aiomr.Sum()).collect()
        print(seen)
    """
    assert run_script(source).stdout == "[]\n"
