"""A small language for writing LLVM vector code that kernels can call.

A function under `@vector_code` runs at compile time and emits instructions in place of the call. Its array
arguments arrive as `Memory`, its numbers as `Value`, and a `Variant` as itself, so Python loops unroll.
LLVM maps the vectors onto whatever registers the CPU has.
"""

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numba
from llvmlite import ir
from numba import types

from blockmatch.kernels.core.internals import cgutils, define_builtin
from blockmatch.kernels.core.variant import once_sized

I8, I16, I32, I64, F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()


def _bits(element: Any) -> int:
    return 32 if element == F32 else int(element.width)


def _operator(on_integers: str, on_floats: str = "") -> Callable[["Value", Any], "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        emit = getattr(self.builder, on_floats if self.element == F32 else on_integers)
        return self.wrap(emit(self.raw, self.like(other).raw))

    return apply


class Value:
    """A scalar or a vector. Scalars and Python numbers broadcast; `>>` is unsigned."""

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder, self.raw = builder, raw
        self.is_vector = isinstance(raw.type, ir.VectorType)
        self.element = raw.type.element if self.is_vector else raw.type
        self.lanes = raw.type.count if self.is_vector else 1

    __add__ = __radd__ = _operator("add", "fadd")
    __sub__ = _operator("sub", "fsub")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __floordiv__ = _operator("udiv")
    __and__ = _operator("and_")
    __or__ = _operator("or_")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("lshr")
    signed_shift = _operator("ashr")

    def wrap(self, raw: Any) -> "Value":
        return Value(self.builder, raw)

    def _shaped(self, element: Any) -> Any:
        return ir.VectorType(element, self.lanes) if self.is_vector else element

    def like(self, other: Any) -> "Value":
        """A number, a list of numbers or a scalar, in this value's type."""
        if isinstance(other, Value):
            return other.to(self.element).splat(self.lanes) if self.is_vector > other.is_vector else other
        spread = self.is_vector and not isinstance(other, list)
        return self.wrap(ir.Constant(self.raw.type, [other] * self.lanes if spread else other))

    def to(self, element: Any, signed: bool = False) -> "Value":
        """Convert each lane. Integers widen as unsigned unless `signed`; floats convert as signed."""
        if element == self.element:
            return self
        if F32 in (element, self.element):
            convert = self.builder.sitofp if element == F32 else self.builder.fptosi
        elif element.width < self.element.width:
            convert = self.builder.trunc
        else:
            convert = self.builder.sext if signed else self.builder.zext
        return self.wrap(convert(self.raw, self._shaped(element)))

    def view(self, element: Any) -> "Value":
        """The same bits as lanes of another type."""
        lanes = self.lanes * _bits(self.element) // _bits(element)
        return self.wrap(self.builder.bitcast(self.raw, ir.VectorType(element, lanes)))

    def splat(self, lanes: int) -> "Value":
        single = self.builder.insert_element(ir.VectorType(self.element, 1)(None), self.raw, I32(0))
        return self.wrap(single).pick([0] * lanes)

    def pick(self, lanes: Iterable[int], other: "Value | None" = None) -> "Value":
        """Choose lanes by number, counting on into `other`."""
        order = list(lanes)
        mask = ir.VectorType(I32, len(order))(order)
        return self.wrap(self.builder.shuffle_vector(self.raw, (other or self).raw, mask))

    def split(self, lanes: int) -> list["Value"]:
        return [self.pick(range(first, first + lanes)) for first in range(0, self.lanes, lanes)]

    def call(self, name: str, *others: Any, returns: Any = None) -> "Value":
        """Call an LLVM intrinsic by its full name."""
        arguments = [self.raw, *(self.like(other).raw for other in others)]
        kind = ir.FunctionType(returns or self.raw.type, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.wrap(self.builder.call(function, arguments))

    def _suffix(self) -> str:
        return f"v{self.lanes}i{self.element.width}"

    def op(self, name: str, other: Any) -> "Value":
        """A lane-wise LLVM operation such as `smin`, `umax` or `uadd.sat`."""
        return self.call(f"llvm.{name}.{self._suffix()}", other)

    def reduce(self, name: str) -> "Value":
        return self.call(f"llvm.vector.reduce.{name}.{self._suffix()}", returns=self.element)

    def __abs__(self) -> "Value":
        return self.op("smax", self.like(0) - self)

    def gap(self, other: "Value") -> "Value":
        """|self - other| of unsigned lanes."""
        return self.op("umax", other) - self.op("umin", other)

    def at_most(self, other: Any) -> "Value":
        """Unsigned `<=`, as one bit per lane."""
        return self.wrap(self.builder.icmp_unsigned("<=", self.raw, self.like(other).raw))

    def select(self, if_set: "Value", if_clear: "Value") -> "Value":
        return self.wrap(self.builder.select(self.raw, if_set.raw, if_clear.raw))

    def bit_mask(self) -> "Value":
        """One-bit lanes as an int64, lane 0 lowest."""
        return self.wrap(self.builder.bitcast(self.raw, ir.IntType(self.lanes))).to(I64)


def join(parts: list[Value]) -> Value:
    """Concatenate a power-of-two number of equal vectors."""
    while len(parts) > 1:
        parts = [a.pick(range(2 * a.lanes), b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


class Variable:
    """A value that changes from one turn of a run-time loop to the next."""

    def __init__(self, initial: Value) -> None:
        self._builder = initial.builder
        self._slot = cgutils.alloca_once(initial.builder, initial.raw.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(self._builder, self._builder.load(self._slot))

    @value.setter
    def value(self, new: Value) -> None:
        self._builder.store(new.raw, self._slot)


class Code:
    """The function being emitted."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def integer(self, number: "int | Value") -> Value:
        return number if isinstance(number, Value) else Value(self.builder, I64(number))

    def zeros(self, element: Any, lanes: int) -> Value:
        return Value(self.builder, ir.VectorType(element, lanes)(None))

    @contextlib.contextmanager
    def loop(self, count: "int | Value", unroll: int | None = None) -> Iterator[Value]:
        """A run-time loop; yields its counter.

        `unroll` overrules LLVM, which unrolls until registers spill.
        """
        builder, module = self.builder, self.builder.module
        with cgutils.for_range(builder, self.integer(count).raw) as loop:
            yield Value(builder, loop.index)
            latch = builder.block
        if unroll is not None:
            hint = module.add_metadata(["llvm.loop.unroll.count", I32(unroll)])
            node = module.add_metadata([f"loop {len(module.metadata)}", hint])
            node.operands = (node, hint)  # LLVM knows a loop's node by its pointing at itself
            latch.terminator.set_metadata("llvm.loop", node)


class Memory:
    """A flat array. Under NUMBA_BOUNDSCHECK its vector accesses are checked like numba's own."""

    def __init__(self, code: Code, array_type: Any, raw: Any) -> None:
        self._code = code
        array = code.context.make_array(array_type)(code.context, code.builder, raw)
        self._data, self._length = array.data, array.nitems
        self.element = code.context.get_data_type(array_type.dtype)

    def view(self, element: Any) -> "Memory":
        """The same bytes as narrower elements."""
        builder, narrower = self._code.builder, copy.copy(self)
        narrower._data, narrower.element = builder.bitcast(self._data, element.as_pointer()), element
        narrower._length = builder.mul(self._length, I64(_bits(self.element) // _bits(element)))
        return narrower

    def _pointer(self, at: "int | Value", lanes: int) -> Any:
        code, first = self._code, self._code.integer(at)
        if numba.config.BOUNDSCHECK:
            for index in (first, first + (lanes - 1)):
                cgutils.do_boundscheck(code.context, code.builder, index.raw, self._length)
        address = code.builder.gep(self._data, [first.raw])
        return code.builder.bitcast(address, ir.VectorType(self.element, lanes).as_pointer())

    def load(self, at: "int | Value", lanes: int) -> Value:
        return Value(self._code.builder, self._code.builder.load(self._pointer(at, lanes), align=1))

    def prefetch(self, at: Value) -> None:
        """Ask for a cache line. Any address will do: it is never read."""
        builder = self._code.builder
        address = Value(builder, builder.bitcast(builder.gep(self._data, [at.raw]), I8.as_pointer()))
        read, keep, data = (Value(builder, I32(number)) for number in (0, 2, 1))
        address.call("llvm.prefetch.p0", read, keep, data, returns=ir.VoidType())

    def item(self, at: "int | Value") -> Value:
        return self.load(at, 1).reduce("add")

    def store(self, at: "int | Value", value: Value) -> None:
        value = value.view(self.element)
        self._code.builder.store(value.raw, self._pointer(at, value.lanes), align=1)


def vector_code(function: Callable[..., Value | None]) -> Callable[..., Any]:
    """Make `function(code, *arguments)` callable from kernels, without `code`.

    It gives an int64 or nothing.
    """

    def emit(context: Any, builder: Any, call: Any, raw_arguments: Any) -> Any:
        code = Code(context, builder)

        def convert(kind: Any, raw: Any) -> Any:
            if isinstance(kind, types.Array):
                return Memory(code, kind, raw)
            if isinstance(kind, types.Number):
                wanted = types.float32 if isinstance(kind, types.Float) else types.int64
                return Value(builder, context.cast(builder, raw, kind, wanted))
            return kind.constant

        result = function(code, *map(convert, call.args, raw_arguments))
        return I64(0) if result is None else result.to(I64).raw

    return define_builtin(lambda arguments: types.int64(*map(types.unliteral, arguments)), once_sized(emit))


def _type_stack_array(arguments: Any) -> Any:
    length, dtype = arguments
    if not isinstance(length, types.IntegerLiteral):
        return None
    return types.Array(dtype.dtype, 1, "C")(length, dtype)


def _emit_stack_array(context: Any, builder: Any, call: Any, raw_arguments: Any) -> Any:
    element, length = context.get_data_type(call.return_type.dtype), I64(call.args[0].literal_value)
    data = cgutils.alloca_once(builder, element, size=length)
    data.align = 64
    item = I64(context.get_abi_sizeof(element))
    array = context.make_array(call.return_type)(context, builder)
    context.populate_array(array, data=data, shape=[length], strides=[item], itemsize=item, meminfo=None)
    return array._getvalue()


# stack_array(length, dtype): uninitialised, cache-line aligned scratch that lives until the kernel returns.
stack_array = define_builtin(_type_stack_array, _emit_stack_array)
