import pytest

from controlplane.db.usage.models import Coverage, LedgerSample
from controlplane.selectors.billing.fairshare import ledger_state, list_standings, standing_history
from controlplane.tasks.fairshare import LedgerKeeper, accounts_until, prune_history, save, saved_accounts
from scheduler.manifests.codec import read
from scheduler.manifests.kinds import POD
from scheduler.manifests.names import GPU
from scheduler.plan.fairshare import SHARED_USER, Account
from scheduler.plan.reports import FairshareReport
from tests.support.mirror import job_row, queue_row
from tests.support.usage import run_row, save_ledger

pytestmark = pytest.mark.django_db
AGES = 1e9


def test_the_ledger_is_saved_once_in_each_flush_interval():
    now = 0.0
    keeper = LedgerKeeper(lambda: FairshareReport([Account("q", "a", GPU, now, 1, now)], 60, 30), lambda: now)
    saved = []
    for now in (1000.0, 1001.0, 1029.0, 1030.0, 1030.0):  # noqa: B007
        keeper.keep_ledger()
        saved += [account.usage for account in saved_accounts()]

    assert saved == [1000, 1000, 1000, 1030, 1030]


def test_a_standby_leaves_the_saved_ledger_alone():
    save_ledger(("q", "a", 5, 1))
    before = saved_accounts()

    LedgerKeeper(lambda: None).keep_ledger()

    assert saved_accounts() == before != []


def test_gpu_time_since_the_last_save_outlives_a_crash():
    def pod(uid, **status):
        return read(POD, {"metadata": {"uid": uid, "name": uid}, "status": status})

    save(FairshareReport([Account("a", "a", GPU, 100, 8, 1000)], AGES, 30), 1000)
    Coverage.objects.create(since=0, until=1025)
    run_row("a", 900, 120 / 3600, gpus=8, user="ada")
    run_row("a", 1010, None, gpus=2, uid="runs", pod="runs")
    run_row("a", 1060, None, gpus=1)
    run_row("b", 900, None, gpus=4, uid="ended", pod="ended")
    run_row("c", 1020, None, gpus=4, uid="gone", pod="gone")
    run_row("d", 900, 120 / 3600, gpus=8, other_scheduler="default-scheduler")
    over = [{"name": "main", "state": {"terminated": {"finishedAt": "1970-01-01T00:17:20Z"}}}]
    pods = {"a/runs": pod("runs"), "b/ended": pod("ended", phase="Succeeded", containerStatuses=over)}

    usage = {(each.namespace, each.user): round(each.usage_at(2000, AGES)) for each in accounts_until(pods, 1050)}

    assert usage.pop(("a", "")) == 100 + usage["a", "ada"] + usage["a", SHARED_USER]
    assert usage == {("a", "ada"): 8 * 20, ("a", SHARED_USER): 2 * 40, ("b", ""): 4 * 40, ("c", ""): 4 * 5}


def test_namespaces_stand_by_usage_then_by_what_they_hold(cast):
    save_ledger(("q", "heavy", 60, 0), ("q", "busy", 20, 8), ("q", "idle", 20, 0))
    job_row("first", namespace="new", queue="q"), job_row("elsewhere", namespace="far")

    standings = list_standings(actor=cast.viewer)

    assert [(each.position, each.namespace, each.share, each.waiting_jobs) for each in standings] == [
        (1, "new", 0, 1),
        (2, "idle", 0.2, 0),
        (3, "busy", 0.2, 0),
        (4, "heavy", 0.6, 0),
    ]


def test_a_tenant_sees_its_own_namespaces_in_its_own_queues(cast):
    queue_row("vision", tenant="vision"), queue_row("speech", tenant="speech")
    save_ledger(("vision", "vision", 1, 0), ("speech", "speech", 1, 0), ("speech", "vision", 1, 0))

    assert [(each.queue, each.namespace) for each in list_standings(actor=cast.member)] == [("vision", "vision")]


def test_history_is_a_day_of_samples_in_which_a_missing_account_is_zero(cast):
    save_ledger(("q", "a", 9, 0), age=25 * 3600)
    save_ledger(("q", "closed", 1, 0), age=1200)
    assert ledger_state().stale
    save_ledger(("q", "a", 7, 0))
    prune_history()

    history = standing_history(list_standings(actor=cast.admin))

    assert {key: [usage for _, usage in points] for key, points in history.items()} == {("q", "a"): [0, 7]}
    assert LedgerSample.objects.count() == 2
    assert not ledger_state().stale


def test_users_are_saved_and_stand_within_their_namespace(cast):
    save_ledger(("q", "a", 40, 8), ("q", "a", 30, 8, "ada"), ("q", "a", 10, 0, SHARED_USER), ("q", "b", 5, 0))
    job_row("first", namespace="a", queue="q", user="bo"), job_row("unstamped", namespace="b", queue="q")

    plain, named = list_standings(actor=cast.viewer)

    assert sorted(each.user for each in saved_accounts()) == ["", "", SHARED_USER, "ada"]
    assert (plain.users, named.usage, named.waiting_jobs) == ((), 40, 1)
    assert [(each.user, each.share, each.waiting_jobs) for each in named.users] == [
        ("bo", 0, 1),
        ("", 0.25, 0),
        ("ada", 0.75, 0),
    ]
