"""What is refused, what is ignored, and the two ways to submit."""

import json
import re
import shlex
from pathlib import Path

import pytest

import aiomr
from aiomr.api.streaming.options import settings_of
from aiomr.cli.streaming_words import job_of
from tests.coordinator.web import Api

MANUAL = (Path(__file__).parents[2] / "docs" / "streaming.md").read_text()


def settings(options):
    return settings_of(job_of(shlex.split(f"-input in -output out {options}"), overwrite=False))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("-archives a.jar", "-archives"),
        ("-io typedbytes", "-io"),
        ("-inputreader StreamXmlRecord", "-inputreader"),
        ("-reduce cat", "-reduce"),
        ("-mapper cut -f1", "-f1"),
        ("-mapper python m.py", "in quotes"),
        ("-mapper", "-mapper needs a value"),
        ("-mapper ''", "-mapper needs a command"),
        ("-mapper a -mapper b", "twice"),
        ("-reducer aggregate", "aggregate"),
        ("-mapper org.apache.hadoop.mapred.lib.FieldSelectionMapReduce", "FieldSelectionMapReduce"),
        ("-inputformat org.apache.hadoop.mapred.lib.NLineInputFormat", "NLineInputFormat"),
        ("-outputformat com.example.TextOutputFormat", "com.example"),
        ("-partitioner TotalOrderPartitioner", "TotalOrderPartitioner"),
        ("-numReduceTasks -1", "-numReduceTasks"),
        ("-numReduceTasks many", "-numReduceTasks"),
        ("-cmdenv A", "NAME=VALUE"),
        ("-file absent", "absent"),
        ("-files a#../b", "plain name"),
        ("-input hdfs://name/data", "hdfs://name/data"),
        ("-input " + "{a,b}" * 40, "too many paths"),
        ("-D mapred.reduce.tasks=lots", "mapred.reduce.tasks"),
        ("-D stream.num.map.output.key.fields=0", "stream.num.map.output.key.fields"),
        ("-D stream.map.output.field.separator=", "stream.map.output.field.separator"),
        ("-D stream.map.output=typedbytes", "stream.map.output"),
        ("-D textinputformat.record.delimiter=x", "textinputformat.record.delimiter"),
        ("-D mapreduce.job.output.group.comparator.class=X", "group.comparator"),
        ("-D mapreduce.job.output.key.comparator.class=X", "key.comparator"),
        ("-D mapreduce.map.failures.maxpercent=5", "maxpercent"),
        ("-D mapreduce.output.fileoutputformat.compress=true", "DefaultCodec"),
        ("-partitioner KeyFieldBasedPartitioner -D mapred.text.key.partitioner.options=-x", "-x"),
    ],
)
def test_wrong_and_unsupported_options_are_refused_by_name(options, named):
    with pytest.raises(aiomr.Error, match=re.escape(named)):
        settings(options)


def test_only_hadoops_unused_properties_get_a_note():
    options = "-D io.sort.mb=1 -D stream.tmpdir=/ -D my.class=3 -D mapred.job.name=n"
    options += " -D mapred.text.key.comparator.options=-n"
    unheeded, *ignored = settings(options).notes
    assert "no effect without" in unheeded
    assert [note.split()[2] for note in ignored] == ["io.sort.mb,", "stream.tmpdir,"]


def test_every_property_in_the_manual_is_acted_on():
    table = MANUAL.partition("| property |")[2].partition("\n\n")[0]
    names = re.findall(r"`([a-z.]+)`", " ".join(row.split("|")[1] for row in table.splitlines()[2:]))
    assert len(names) > 20
    for name in names:
        value = "true" if "failure" in name else "false" if name.endswith("compress") else "1"
        value = "KeyFieldBasedComparator" if name.endswith("class") else value
        assert not any(note.startswith("ignoring") for note in settings(f"-D {name}={value}").notes)


def test_the_command_line(cluster, run_cli, tmp_path):
    (tmp_path / "in").write_text("b\na\n")
    env = {"AIOMR_URL": cluster.url, "AIOMR_TOKEN": cluster.token}
    words = ["streaming", "-verbose", "-D", "mapreduce.job.name=mine", "-D", "mapreduce.map.memory.mb=9"]
    words += ["-input", "in", "-output", "out.txt", "-mapper"]
    said = run_cli(*words, "sh -c 'echo reporter:counter:g,c,5 >&2; cat'", env=env).stderr
    assert "ignoring -verbose" in said and "ignoring -D mapreduce.map.memory.mb" in said
    assert re.findall("counter .*", said) == ["counter g.c=5"]
    assert "already exists" in run_cli(*words, "cat", env=env, status=2).stderr
    assert "status 1" in run_cli(*words, "false", "--overwrite", env=env, status=1).stderr
    assert (tmp_path / "out.txt" / "part-00000").read_text() == "a\nb\n"
    assert json.loads(run_cli(*words, "head -1", "--overwrite", "--json", env=env).stdout)["name"] == "mine"
    assert (tmp_path / "out.txt" / "part-00000").read_text() == "b\n"
    assert "-numReduceTasks" in run_cli("streaming", "-help").stdout


def posted(api, request):
    return api.ended(api.call("POST", "/v1/jobs", request, 201)["id"])


def test_the_manuals_request(two_workers, tmp_path):
    (tmp_path / "play.txt").write_text("to be to\n")
    request = json.loads(re.search(r"```json\n(.*?)```", MANUAL, re.S)[1].replace("/data", str(tmp_path)))
    job = posted(Api(two_workers), request)
    assert (job["state"], job["name"]) == ("succeeded", "words")
    assert (tmp_path / "words" / "part-00000").read_text().split() == ["1", "be", "2", "to"]


def test_with_no_output_the_lines_are_records(cluster, tmp_path):
    api, request = Api(cluster), {"streaming": {"reducer": "cat"}, "inputs": [str(tmp_path / "in")]}
    (tmp_path / "in").write_text("é\t1\t2\na\n")
    assert api.records(posted(api, request)["id"]) == [("a", ""), ("é", "1\t2")]
    (tmp_path / "in").write_bytes(b"\xff\n")
    assert "not UTF-8" in posted(api, request)["error"]["message"]


@pytest.mark.parametrize(
    ("more", "named"),
    [
        ({"streaming": {"maper": "cat"}}, "maper"),
        ({"streaming": None}, "`code`"),
        ({"inputs": [], "pairs": []}, "`pairs`"),
        ({"input_format": "csv"}, "`input_format`"),
        ({"options": {"partitions": 2}}, "`partitions`"),
        ({"options": {"overwrite": True}}, "`output`"),
    ],
)
def test_a_request_that_does_not_fit_is_refused(cluster, more, named):
    request = {"streaming": {}, "inputs": ["/in"]} | more
    assert named in Api(cluster).call("POST", "/v1/jobs", request, 422)["detail"]
