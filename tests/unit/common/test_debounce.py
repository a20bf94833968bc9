import pytest

from moonkeep.common.debounce import DebounceTimer


@pytest.mark.parametrize(("postpone", "expected_delay_count"), [(False, 1), (True, 4)])
def test_constant_requests_delay_the_callback_up_to_the_limit(postpone, expected_delay_count):
    scheduled, calls = [], []
    timer = DebounceTimer(lambda _, callback: scheduled.append(callback), lambda: calls.append(None), 1, 3)
    while not calls:
        for _ in range(2):
            timer.start_timer(postpone=postpone)
        scheduled[-1]()
    assert (len(scheduled), len(calls), timer.is_active) == (expected_delay_count, 1, False)
