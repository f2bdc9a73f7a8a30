import threading

import pytest

from filedge_dagster.core.read_ahead import read_ahead


def test_items_come_in_order_and_an_error_after_those_before_it():
    def failing():
        yield from range(100)
        raise KeyError("late")

    taken = []
    with pytest.raises(KeyError, match="late"):
        for item in read_ahead(failing(), lambda item: 3, 10):
            taken.append(item)
    assert taken == list(range(100))


def test_it_runs_ahead_as_far_as_there_is_room_and_closing_ends_the_source():
    made, is_full, ended = [], threading.Event(), []

    def endless():
        try:
            while True:
                made.append(len(made))
                if len(made) == 4:
                    is_full.set()
                yield made[-1]
        finally:
            ended.append(threading.current_thread().name)

    items = read_ahead(endless(), lambda item: 10, 30)
    assert next(items) == 0
    assert is_full.wait(60)
    items.close()
    assert (made, ended) == ([0, 1, 2, 3], ["filedge-read-ahead"])


def test_an_item_that_is_larger_than_the_room_passes():
    assert list(read_ahead((size for size in (50, 1, 50)), int, 10)) == [50, 1, 50]
