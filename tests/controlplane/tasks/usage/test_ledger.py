import pytest

from controlplane.db.usage.models import LedgerSample
from controlplane.selectors.billing.fairshare import ledger_state, list_standings, standing_history
from controlplane.tasks.fairshare import LedgerKeeper, accounts_until, prune_history, save, saved_accounts
from scheduler.manifests.names import GPU
from scheduler.plan.fairshare import SHARED_USER, Account, FairshareLedger
from scheduler.plan.reports import FairshareReport
from tests.support.mirror import job_row, queue_row
from tests.support.usage import run_row, save_ledger

pytestmark = pytest.mark.django_db
AGES = 1e9


def test_the_ledger_is_saved_once_in_each_flush_interval():
    now = 0.0
    keeper = LedgerKeeper(lambda _: FairshareReport([Account("q", "a", GPU, now, 1, now)], 60, 30), lambda: now)
    saved = []
    for now in (1000.0, 1001.0, 1029.0, 1030.0, 1030.0):  # noqa: B007
        keeper.keep_ledger()
        saved += [account.usage for account in saved_accounts()]

    assert saved == [1000, 1000, 1000, 1030, 1030]


def test_a_standby_leaves_the_saved_ledger_alone():
    save_ledger(("q", "a", 5, 1))
    before, offered = saved_accounts(), []

    LedgerKeeper(lambda saved: offered.extend(saved(0))).keep_ledger()

    assert offered == saved_accounts() == before != []


def test_gpu_time_since_the_last_save_outlives_a_crash():
    save(FairshareReport([Account("a", "a", GPU, 100, 8, 1000)], AGES, 30), 1000)
    run_row("a", 900, 120 / 3600, gpus=8, user="ada")
    run_row("a", 1010, None, gpus=2)
    run_row("b", 1005, 10 / 3600, gpus=4)
    run_row("b", 1040, None, gpus=4)
    run_row("a", 1060, None, gpus=1)
    ledger = FairshareLedger()
    ledger.book({("a", "a", "", GPU): 2, ("a", "a", SHARED_USER, GPU): 2}, 1050, AGES)

    ledger.restore(accounts_until(1050), 1050, 1050, AGES)

    usage = {(each.namespace, each.user): round(each.usage) for each in ledger.accounts(1050, AGES)}
    assert usage == {("a", ""): 100 + 160 + 80, ("a", "ada"): 160, ("a", SHARED_USER): 80, ("b", ""): 40}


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
