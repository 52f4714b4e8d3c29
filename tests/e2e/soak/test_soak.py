"""Jobs come and go while processes and nodes die and replies are spoiled. PUMICE_SOAK_FAULTS=200 is the long form."""

import os
import threading
import time
from contextlib import ExitStack, closing, suppress
from random import Random

import pytest

from controlplane.cluster.port import ClusterError
from controlplane.runtime.receipts.drawer import USAGE
from scheduler.manifests.kinds import CONFIG_MAP, JOB, NODE, POD, POD_GROUP, QUEUE
from scheduler.manifests.names import REPAIR_TIMEOUT
from tests.e2e.soak import checks
from tests.e2e.soak.chaos import NO_ANSWERS, Chaos
from tests.e2e.soak.editor import FEWEST_GPUS, Editor
from tests.e2e.soak.proxy import Reply
from tests.e2e.soak.site import WORKERS, Site
from tests.e2e.soak.workload import TENANT, Workload, is_hero, listed
from tests.support.scattered import RACKS, scatter
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

FAULTS = int(os.environ.get("PUMICE_SOAK_FAULTS", 0))
SEED = int(os.environ.get("PUMICE_SOAK_SEED", 1))
FAULTS_PER_ROUND = 70
STEP_S = 0.25
PATIENCE_S = 90
REPAIR_S = 5


class Soak:
    def __init__(self, folder, stack):
        self.site = site = Site(folder, stack)
        self.cluster = site.api.cluster
        self.chaos = Chaos(site, Random(SEED))
        self.workload = stack.enter_context(closing(Workload(site.api, Random(SEED))))
        self.hardware, self._random = self.workload.hardware, Random(SEED)
        self.editor = Editor(site)
        self.broken, self.peak_megabytes = set(), 0
        self._edits, self._stopping = threading.Lock(), threading.Event()
        scatter(self.cluster)
        self.cluster.patch(QUEUE, "", "root", {"metadata": {"annotations": {REPAIR_TIMEOUT: f"{REPAIR_S}s"}}})
        for step in (self._work, self._edit):
            thread = threading.Thread(target=self._repeat, args=(step,))
            thread.start()
            stack.callback(thread.join)
        stack.callback(self._stopping.set)

    def expect(self, problems):
        """Waits until there are none. What was broken at any time on the way fails at once."""

        def solved():
            if self.broken:
                pytest.fail(f"seed {SEED}: {sorted(self.broken)}")
            try:
                found = problems()
            except ClusterError as error:
                found = [error]
            if found:
                time.sleep(STEP_S)
            assert not found, f"seed {SEED}: {found}"
            return True

        eventually(solved, PATIENCE_S)

    def run_gang(self, pods, gpus):
        name = self.workload.submit(pods, gpus)
        self.expect(lambda: [f"{name} fits but waits"] * (name not in self.workload.whole_at))

    def busy(self):
        self.workload.submitting = self.workload.ending = self.editor.editing = True

    def break_nodes(self):
        """One rejects pods until it is quarantined, and then another dies under a gang. They stay so until the rest."""
        self.hardware.sick = self._random.choice([node for rack in RACKS.values() for node in rack])
        self.expect(self._wrong_quarantine)
        self.hardware.is_doomed = True
        self.expect(lambda: ["no gang spans two nodes"] * self.hardware.is_doomed)
        self.chaos.kills.update(("sick node", "death of a node"))

    def come_to_rest(self):
        """Nothing ends until the gangs are whole, since an end would set right what a fault has left wrong."""
        self.workload.submitting = self.workload.ending = self.editor.editing = False
        self.site.faults.disarm()
        ticks = {name: self.site.ticks(name) for name in WORKERS}
        self.expect(self._held_by_broken_gangs)
        self.expect(self._wrong_quarantine)
        self.hardware.revive()
        self.hardware.mend()
        self.expect(self._unsettled)
        with self._edits:
            self.expect(self.editor.lost_in_rest)
        self.workload.ending = True
        self.expect(self._left_over)
        self.expect(lambda: checks.stray_marks(listed(self.cluster, NODE), ()))
        self.expect(self._wrong_quarantine)
        self.expect(self._wrong_usage)
        self.expect(lambda: ["receipts are left"] * bool(self.cluster.list(CONFIG_MAP, labels=USAGE.label).items))
        self.expect(lambda: [f"{name} gets no tick" for name in WORKERS if self.site.ticks(name) == ticks[name]])

    def _repeat(self, step):
        while not self._stopping.wait(STEP_S):
            try:
                with suppress(ClusterError):
                    step()
            except Exception as error:
                self.broken.add(repr(error))

    def _work(self):
        self.peak_megabytes = max(self.peak_megabytes, *map(self.site.megabytes, WORKERS))
        pods = listed(self.cluster, POD)
        self.broken.update(checks.overcommitted_nodes(pods), checks.overcommitted_quota(pods, TENANT, self.editor.gpus))
        self.workload.step(pods)

    def _edit(self):
        with self._edits:
            if self.editor.editing:
                self.broken.update(self.editor.lost_in_cluster())
                self.editor.edit()
        self._stopping.wait(2 * STEP_S)

    def _held_by_broken_gangs(self):
        pods, groups = listed(self.cluster, POD), listed(self.cluster, POD_GROUP)
        return checks.held_by_broken_gangs(pods, groups, self.hardware.dead)

    def _wrong_quarantine(self):
        return checks.wrong_quarantine(listed(self.cluster, NODE), self.hardware.sick)

    def _unsettled(self):
        pods, groups = listed(self.cluster, POD), listed(self.cluster, POD_GROUP)
        running = {checks.group_of(pod) for pod in pods if checks.holds_room(pod)}
        heroes = {group["metadata"]["name"] for group in groups if is_hero(group)}
        waiting = {f"default/{name}" for name in heroes - running}
        found = checks.partial_gangs(pods, groups) + checks.stray_marks(listed(self.cluster, NODE), waiting)
        return found + [f"nobody holds {role}" for role, holder in self.site.holders().items() if not holder]

    def _left_over(self):
        """Every job fits the empty cluster, and is removed only once it has run or was evicted."""
        left = (each for kind in (JOB, POD_GROUP, POD) for each in listed(self.cluster, kind))
        found = [f"{each['metadata']['name']} is left: {each.get('status')}" for each in left]
        return found + ["jobs are still being submitted"] * (not self.workload.idle)

    def _wrong_usage(self):
        rows = self.site.query("SELECT uid, thousandths / 1000, started, ended, NOT estimated FROM usage_podrun")
        status, usage = self.site.rest("GET", "usage/")
        assert status == 200, usage
        seconds = sum(row["gpu_seconds"] for row in usage["results"])
        return checks.wrong_usage([checks.Run(*row) for row in rows], self.workload.runs.values(), seconds)


def pause_past_the_lease(soak):
    """The leader is caught with writes that wait to be sent again."""
    site, leader = soak.site, soak.site.leader()
    soak.chaos.spoil(Reply(429, "write", "/pods", times=3))
    soak.chaos.pause(leader)
    soak.expect(lambda: [role for role, holder in site.holders().items() if holder in (leader, None)])
    writes, log = site.doors[leader].writes, site.processes[leader]
    writes.clear()
    noticed = log.output.count("No longer holding Lease pumice-scheduler")
    soak.chaos.wake(leader)
    log.until(lambda: log.output.count("No longer holding Lease pumice-scheduler") > noticed)
    time.sleep(2)
    assert not writes


def outlast_a_bad_way_in(soak):
    """A refusal or a gateway's 404 empties no store, and the leader gets over dead connections without help."""
    for reply in NO_ANSWERS:
        soak.chaos.spoil(reply)
    soak.site.leader()
    soak.chaos.silence()
    ran = len(soak.workload.whole_at)
    soak.expect(lambda: ["no job has run since the silence"] * (len(soak.workload.whole_at) < ran + 3))


def take_over(soak):
    """Returns the seconds from the leader's death until a gang runs that needs every GPU, so none may be kept."""
    leader = soak.site.leader()
    for name in WORKERS:
        soak.site.wait_ready(name)
    soak.chaos.kill(leader)
    killed_at = time.monotonic()
    soak.run_gang(4, 8)
    return time.monotonic() - killed_at


def test_the_cluster_stays_sound_through_faults(tmp_path):
    with ExitStack() as stack:
        soak = Soak(tmp_path, stack)
        site, chaos, workload = soak.site, soak.chaos, soak.workload
        soak.expect(lambda: ["the hero waits"] * ("big" not in workload.whole_at))
        soak.busy()
        soak.expect(lambda: ["no job has run"] * (len(workload.whole_at) < 10))
        warm = soak.peak_megabytes

        outlast_a_bad_way_in(soak)
        for victim in ("postgres", "redis", "api"):
            chaos.strike(victim)
        soak.break_nodes()
        pause_past_the_lease(soak)
        soak.come_to_rest()
        while chaos.count < FAULTS:
            soak.editor.gpus = FEWEST_GPUS + chaos.count // FAULTS_PER_ROUND * 2 + 2
            soak.busy()
            enough = min(FAULTS, chaos.count + FAULTS_PER_ROUND)
            while chaos.count < enough and not soak.broken:
                chaos.strike()
            soak.break_nodes()
            chaos.strike()
            soak.come_to_rest()
        takeover = take_over(soak)
        soak.expect(lambda: workload.runs.keys() - {uid for (uid,) in site.query("SELECT uid FROM usage_podrun")})

        [(runs, estimated)] = site.query("SELECT count(*), count(*) FILTER (WHERE estimated) FROM usage_podrun")
        [(drains,)] = site.query("SELECT count(*) FROM drains_drain")
        print(f"\nSeed {SEED}, {chaos.count} faults: {dict(chaos.kills + site.faults.delivered)}")
        print(f"{workload.submitted} jobs, {drains} drains, {soak.editor.count} quota edits")
        print(f"{len(workload.runs)} pods ran; {runs} are booked, {estimated} of them as estimated")
        [(booked,)] = site.query("SELECT sum(thousandths * (ended - started)) / 1000 FROM usage_podrun")
        true = sum(run.gpus * (run.ended - run.started) for run in workload.runs.values() if run.ended)
        print(f"They ended after {true:.0f} GPU-seconds; {booked:.0f} are booked")
        print(f"Worker memory: {warm:.0f} MB, at most {soak.peak_megabytes:.0f} MB. Takeover: {takeover:.1f} s")
        assert runs and drains and soak.editor.count
        assert not checks.grown_memory(warm, soak.peak_megabytes)
        for words in ("starts afresh", "The cluster has no"):
            assert not [log.name for log in tmp_path.glob("worker-*.log") if words in log.read_text()], words
