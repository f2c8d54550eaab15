"""The short cuts in compiling change no result, and leave other numba code alone."""

import gc
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

from blockmatch.kernels.block.window import Match, better_of
from blockmatch.kernels.core.internals import QuickCompiler
from blockmatch.kernels.core.jit import inlined


def compiled(**options):
    return numba.njit(pipeline_class=QuickCompiler, **options)


@inlined
def is_nan(value):
    return value != value


def test_a_helper_takes_each_kernels_own_fastmath():
    for fastmath in (False, True, False):
        assert compiled(fastmath=fastmath)(lambda value: is_nan(value))(np.nan) != fastmath


def test_a_kernel_that_allocates_nothing_may_hold_a_closure():
    @compiled(_nrt=False)
    def twice_added(a, b):
        def add(value):
            return value + b

        return add(add(a))

    assert twice_added(1, 10) == 21


class Point(NamedTuple):
    x: int
    is_set: bool


def test_ordinary_numba_code_can_call_helpers_and_pass_tuples():
    choose = numba.njit(lambda best, point: (better_of(best, point.x, 0, 1), point))
    assert choose(Match(0, 0, 2), Point(5, True)) == (Match(5, 0, 1), Point(5, True))


def test_garbage_collection_resumes_after_a_failure():
    with pytest.raises(TypingError):
        compiled()(lambda value: value.nothing)(1)
    assert gc.isenabled()


def test_numbas_own_functions_serve_kernels_and_ordinary_code_alike():
    def spread(count):
        return np.sort(-(np.arange(count) ** 3)).sum() + max(count, 2)

    for jit in (compiled(), numba.njit, compiled()):
        assert jit(spread)(7) == spread(7)
