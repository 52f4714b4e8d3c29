import pytest

from controlplane.runtime.health import Health
from controlplane.tasks.publishing.publishers import Publishers, Sink


def test_a_failure_holds_up_only_the_sinks_that_read_what_went_before():
    flushed = []

    def sink(name, *, dependent=False):
        def flush(health, keep_going):
            flushed.append(name)
            if name.startswith("broken"):
                raise ValueError(name)

        return Sink(flush, dependent=dependent)

    sinks = [sink("early", dependent=True), sink("broken 1"), sink("late", dependent=True), sink("broken 2"), sink("z")]

    with pytest.raises(ValueError, match="broken 1"):
        Publishers(sinks, lambda: None).flush(Health("a", False, False, None, 0.0, 0, 0, ()), lambda: True)

    assert flushed == ["early", "broken 1", "broken 2", "z"]
