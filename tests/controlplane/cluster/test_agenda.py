from controlplane.cluster.agenda import Agenda, backoff


def test_items_come_once_in_order_and_at_their_earliest_time():
    agenda = Agenda()
    for item, delay in [("later", 3600), ("moved up", 3600), ("a", 0), ("moved up", 0), ("a", 3600), ("a", 0)]:
        agenda.add(item, delay)

    assert list(iter(agenda.poll, None)) == ["a", "moved up"]


def test_taking_waits_for_an_item_until_the_agenda_closes():
    agenda = Agenda()
    agenda.add("soon", 0.01)
    assert agenda.take() == "soon"

    agenda.close()
    assert agenda.take() is None


def test_a_discarded_item_is_not_handed_out_and_may_come_back_later():
    now = [0.0]
    agenda = Agenda(lambda: now[0])
    for item, due in [("gone", 1), ("put off", 2), ("kept", 3)]:
        agenda.add_at(item, due)
    agenda.discard("gone")
    agenda.discard("put off")
    agenda.add_at("put off", 9)

    assert (agenda.next_due(), agenda.poll()) == (3, None)
    now[0] = 5
    assert list(iter(agenda.poll, None)) == ["kept"]
    assert (agenda.next_due(), len(agenda)) == (9, 1)


def test_backoff_doubles_up_to_its_limit():
    assert [backoff(failures, first=1, longest=5) for failures in (1, 2, 3, 4, 10**6)] == [1, 2, 4, 5, 5]
