"""A check needs more stack than Python allows by default, and gives it back."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from minitir.api import deep_recursion


def test_calls_that_overlap_in_two_threads_keep_their_room_and_restore_the_limit():
    original, has_begun, may_end = sys.getrecursionlimit(), threading.Event(), threading.Event()

    def outlast():
        with deep_recursion():
            has_begun.set()
            may_end.wait()
            return sys.getrecursionlimit()

    with ThreadPoolExecutor(1) as pool:
        with deep_recursion():
            raised, later = sys.getrecursionlimit(), pool.submit(outlast)
            has_begun.wait()
        may_end.set()
    assert later.result() == raised > original == sys.getrecursionlimit()


def test_a_limit_that_the_caller_sets_meanwhile_stays():
    original = sys.getrecursionlimit()
    with deep_recursion():
        sys.setrecursionlimit(original + 1)
    found = sys.getrecursionlimit()
    sys.setrecursionlimit(original)
    assert found == original + 1
