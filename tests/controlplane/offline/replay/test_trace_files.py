import pytest
import yaml

from controlplane.inputs.documents import InputError
from controlplane.offline.replay.fleets import read_fleet
from controlplane.offline.replay.traces import read_trace
from scheduler.manifests.names import GPU_MODEL
from scheduler.replay.trace import Needs, TraceJob
from tests.support.builders import node, queue
from tests.support.devices import gpu_node

HEADER = "name,submitted,duration,gpus,cpus\n"
TRACE = HEADER + "é,1200,5400,0.5,2.5\n"
ALIBABA = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time,scheduled_time\n"


@pytest.fixture
def file(tmp_path):
    def write(content, name="t.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "content",
    [
        TRACE,
        TRACE.encode("utf-8-sig"),
        TRACE.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        TRACE.replace("\n", "\r"),
        "sep=;\nName;Submitted;Duration;GPUs;CPUs;\né;1 200;1:30:00;0,5;2,5;\n",
        'Jobs in March,,\n,,\n Job , Submitted,Duration,GPU,CPU\n\n"é","1,200.0",1h30m,"0,5",2.50\n,,,,\n',
        TRACE + HEADER + "# the end\n",
    ],
)
def test_a_trace_as_spreadsheets_save_it(file, content):
    assert read_trace(file(content), timed=True) == [TraceJob("é", Needs(2500, 0, 1, 500), 1200, 5400)]


def test_dates_are_in_utc_unless_they_say_otherwise(file):
    jobs = read_trace(file(HEADER + "a,2026-03-01 10:00,1,1,1\nb,2026-03-01T12:00:00+01:00,1,1,1\n"), timed=True)

    assert jobs[1].submitted - jobs[0].submitted == 3600


def test_alibabas_columns(file):
    jobs = read_trace(file(ALIBABA + "a,4000,1024,1,460,T4|P100,5,100,20\nb,0,0,0,0,,7,9,\n"), timed=True)

    assert jobs == [TraceJob("a", Needs(4000, 2**30, 1, 460, ("P100", "T4")), 5, 80), TraceJob("b", Needs(), 7, 2)]


def test_what_may_be_a_slip_is_noted(file, caplog):
    read_trace(file("name,gpus,memory,queue\na,1,4,lab\nb,1,4,Lab\n"), timed=False)

    assert "passed over the columns memory." in caplog.text
    assert "'Lab' and 'lab' count as two values of queue" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header was found"),
        (HEADER, "no row below the header"),
        ("name,gpus\na,1\n", "line 1: no column is named submitted, duration; only --fill"),
        ("name,gpus,gpu,submitted,duration\n", "line 1: two columns are named gpus"),
        (HEADER + "\na,0,1,many,1\n", "line 3: gpus is 'many'; write a number from 0 to 64"),
        (HEADER + "a,0,1,1.5,1\n", "line 2: gpus is '1.5'; write whole GPUs"),
        (HEADER + "a,0,1,0,5,1\n", "line 2: it has more cells than the header"),
        (HEADER + "a,0,-1,1,1\n", "line 2: duration is '-1'"),
        (HEADER + "a,0,1:30,1,1\n", "line 2: duration is '1:30'"),
        (HEADER + "a,0,nan,1,1\n", "line 2: duration is 'nan'"),
        (HEADER + "a,01/02/2026,1,1,1\n", "line 2: submitted is '01/02/2026'"),
        (HEADER + "a,5,1,1,1\nb,2026-01-01,1,1,1\n", "line 3: submitted .* seconds in every row"),
        (HEADER.replace(",", ";") + "a;0;1.234;1;1\n", "line 2: duration is '1.234'; .* write 1234, or else 1.2340"),
        (HEADER + "a,46083.3368,1,1,1\n", "a spreadsheet's days"),
        (TRACE + "Total,1,1,1,1\n", "line 3: name is 'Total'; remove the row of sums"),
        (HEADER + 'a,0,1,1,"1\nb,0,1,1,1\n', "line 2: "),
        (HEADER.replace("cpus", "pods") + "a,0,1,1,1e99\n", "line 2: pods is '1e99'"),
        (HEADER.replace("cpus", "pods") + "a,0,1,1,400000\n" * 2, "line 3: .* more than 500,000 pods"),
        (ALIBABA + "a,1,1,1,0,,0,1,0\n", "line 2: gpu_milli is '0'"),
        (TRACE.encode("cp1252"), "line 2: this is not UTF-8"),
        (b"PK\x03\x04", "save the sheet as CSV"),
        ("day_utc,queue,namespace,gpu_hours\n", "pumice replay history"),
    ],
)
def test_a_bad_trace_is_refused_with_its_place(file, content, message):
    with pytest.raises(InputError, match=f"t.csv: .*{message}"):
        read_trace(file(content), timed=True)


def described(fleet):
    return [(each.name, each.cpu, each.memory, each.gpus, each.labels.get(GPU_MODEL)) for each in fleet.machines]


def test_nodes_from_either_kind_of_table(file):
    plain = read_fleet(file("name,count,gpus,cpus,memory_gib,gpu_model\nn,2,8,96,1,T4\n"))
    alibaba = read_fleet(file("sn,cpu_milli,memory_mib,gpu,model\nn-0,96000,1024,8,T4\nn-1,96000,1024,8,T4\n"))

    assert described(plain) == described(alibaba) == [(f"n-{i}", 96000, 2**30, 8, "T4") for i in range(2)]


def test_nodes_and_queues_from_kubectl(file):
    items = [node("a", labels={GPU_MODEL: "T4"}), gpu_node("b"), queue("lab")]

    fleet = read_fleet(file(yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": items}), "n.yaml"))

    assert described(fleet) == [("a", 32000, 2**37, 8, "T4"), ("b", 32000, 2**37, 2, None)]
    assert [each.key for each in fleet.queues] == ["lab"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,8,1,1\na,1,8,1,1\n", "line 3: name is 'a'; an earlier row"),
        ("a,50000,8,1,1\nb,1,8,1,1\n", "line 3: there are more than 50,000 nodes"),
        ("a,1,65,1,1\n", "line 2: gpus is '65'"),
        ("a,1,8,,1\n", "line 2: cpus is empty"),
        ("a,0,8,1,1\n", "there is no node"),
    ],
)
def test_bad_nodes_are_refused(file, rows, message):
    with pytest.raises(InputError, match=message):
        read_fleet(file("name,count,gpus,cpus,memory_gib\n" + rows))
