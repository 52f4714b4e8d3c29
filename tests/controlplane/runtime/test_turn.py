from controlplane.runtime.turn import PATIENCE_S, SLICE_S, Turn


def test_background_work_yields_to_binds_but_is_not_starved():
    steps = [
        (0, 0, True),
        (1, 5, False),
        (PATIENCE_S, 5, False),
        (1 + PATIENCE_S, 5, True),
        (1 + PATIENCE_S + SLICE_S / 2, 5, True),
        (2 + PATIENCE_S, 5, False),
        (3 + PATIENCE_S, 0, True),
    ]
    state = {}
    turn = Turn(lambda: state["binds"], lambda: state["now"])
    for state["now"], state["binds"], allowed in steps:
        assert turn() == allowed, state
