from functools import wraps as make_decorator
from unittest import TestCase

_case = TestCase()
assert_raises, ok_ = _case.assertRaises, _case.assertTrue


def raises(*errors):
    return lambda test: make_decorator(test)(
        lambda *args, **kwargs: assert_raises(errors, test, *args, **kwargs)
    )
