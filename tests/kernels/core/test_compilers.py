"""The short cuts in compiling change no result, and leave other numba code alone."""

import gc
import itertools
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

from blockmatch.kernels.block.window import Match, better_of
from blockmatch.kernels.core.clock import watch_compilation
from blockmatch.kernels.core.internals import QuickCompiler
from blockmatch.kernels.core.jit import helper, inlined, lean_kernel
from blockmatch.kernels.core.variant import variant_for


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


@pytest.mark.parametrize("choose", [min, max])
def test_the_least_and_greatest_are_numbas_own(choose):
    def chosen(a, b, c):
        return choose(a, b), choose(b, a, 1), choose((a, c))

    numbers = [np.uint8(200), np.int32(-3), np.float32(0.5), np.nan, np.uint64(2**63)]
    for a, b in itertools.combinations(numbers, 2):
        ours, usual = compiled()(chosen), numba.njit(chosen)
        assert repr(ours(a, b, a)) == repr(usual(a, b, a))
        assert ours.nopython_signatures == usual.nopython_signatures


@helper
def area_apart(variant, count):
    total = 0
    for step in range(count):  # too long for LLVM to inline
        total += np.int64(np.sin(step) * np.tan(step) * np.cosh(step) * 0) + variant.size * variant.size
    return total


def test_block_sizes_share_python_code_but_not_machine_code(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    @lean_kernel
    def measure(variant, count):
        return area_apart(variant, count), area_apart(variant, count + 1), variant.stride

    assert measure(variant_for(4, "ssd", 8), 1) == (16, 32, 1)
    functions = []
    with watch_compilation(lambda: functions.append(1), lambda: None):
        assert measure(variant_for(12, "ssd", 8, stride=3), 1) == (144, 288, 3)
    assert len(functions) == 1
    assert measure(variant_for(4, "ssd", 8), 2) == (32, 48, 1)
