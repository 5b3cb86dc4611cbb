"""Counts the steps that Python takes from arrays' values on behalf of one of our functions.

A recorder sees only their outcome, so a trace during which the count grew must not be used again.
"""

import threading


class _Decisions(threading.local):
    count = 0


decisions = _Decisions()
