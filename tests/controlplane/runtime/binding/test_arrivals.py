from controlplane.runtime.binding.arrivals import BURST, Arrivals
from tests.support.builders import gang, typed


def pod(**more):
    return typed(gang("j", **more)[1])


def test_a_few_arrivals_press_until_they_are_decided():
    arrivals = Arrivals()
    arrivals.notice(None, pod(on=["n"]))
    arrivals.notice(pod(), pod())
    assert not (arrivals.wait or arrivals.are_few)

    arrivals.notice(None, pod())
    assert arrivals.wait and arrivals.are_few
    arrivals.take()
    assert not arrivals.wait and arrivals.are_few
    arrivals.decided()
    assert not arrivals.are_few


def test_a_burst_is_left_to_gather():
    arrivals, new = Arrivals(), pod()
    for _ in range(BURST):
        arrivals.notice(None, new)

    assert arrivals.wait and not arrivals.are_few
