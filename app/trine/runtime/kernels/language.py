"""What kernels are written in. Running a kernel's Python writes its LLVM instructions.

So Python's own `for` and `if` unroll and specialise it, while `loop` and `when` run on the CPU.
Nothing is reordered or fused behind the author's back: a kernel's sums are the same to the bit
wherever a row lies in its batch. Nor is any index checked. Callers do that.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, ClassVar, Self

import numpy as np
from llvmlite import ir

LANES = 8
LINE = 64  # bytes that the CPU fetches at a time
ROUNDER = 1.5 * 2**23  # adding it rounds a float32 to a whole number, in its lowest bits

I8, I16, I32, I64 = map(ir.IntType, (8, 16, 32, 64))
F16, F32, ADDRESS = ir.HalfType(), ir.FloatType(), ir.PointerType()

type Operand = Value | float

writer = ContextVar[ir.IRBuilder]("writer")


def _vector_of(element: ir.Type, lanes: int) -> ir.Type:
    return element if lanes == 1 else ir.VectorType(element, lanes)


def _arithmetic(on_integers: str, on_floats: str = "") -> Callable[[Value, Operand], Value]:
    def operator(left: Value, right: Operand) -> Value:
        write = getattr(writer.get(), on_floats if left.element == F32 else on_integers)
        return Value(write(*(each.raw for each in alike(left, right))))

    return operator


def _comparison(sign: str) -> Callable[[Value, Operand], Value]:
    def operator(left: Value, right: Operand) -> Value:
        write = writer.get().fcmp_ordered if left.element == F32 else writer.get().icmp_signed
        return Value(write(sign, *(each.raw for each in alike(left, right))))

    return operator


class Value:
    """A number or a vector. Integers are signed and wrap around. Numbers broadcast to vectors."""

    def __init__(self, raw: ir.Value) -> None:
        self.raw = raw
        self.lanes: int = getattr(raw.type, "count", 1)
        self.element: ir.Type = getattr(raw.type, "element", raw.type)

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__, __truediv__ = _arithmetic("sub", "fsub"), _arithmetic("", "fdiv")
    __floordiv__, __mod__ = _arithmetic("udiv"), _arithmetic("urem")  # of what is not negative
    __and__, __lshift__ = _arithmetic("and_"), _arithmetic("shl")
    __lt__, __gt__, __ge__, equals, differs = map(_comparison, ("<", ">", ">=", "==", "!="))

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known yet; use `when` or `where`")

    def __abs__(self) -> Value:
        return _overloaded("fabs", self)

    def __getitem__(self, lane: int) -> Value:
        return Value(writer.get().extract_element(self.raw, I32(lane)))

    def shuffled(self, lanes: Iterable[int], following: Value | None = None) -> Value:
        order = list(lanes)
        if self.lanes == 1:
            return self.spread(len(order))
        if len(order) == 1:
            return self[order[0]]
        mask = ir.VectorType(I32, len(order))(order)
        second = self if following is None else following
        return Value(writer.get().shuffle_vector(self.raw, second.raw, mask))

    def spread(self, lanes: int = LANES) -> Value:
        if lanes == self.lanes:
            return self
        blank = ir.VectorType(self.element, 1)(None)
        single = writer.get().insert_element(blank, self.raw, I32(0))
        return Value(writer.get().shuffle_vector(single, single, ir.VectorType(I32, lanes)(0)))

    def folded(self, combine: Callable[[Value, Value], Value], to: int = 1) -> Value:
        """Combine its halves until `to` lanes are left."""
        if self.lanes == to:
            return self
        half = self.lanes // 2
        if half == 1:
            return combine(self[0], self[1])
        halves = self.shuffled(range(half)), self.shuffled(range(half, self.lanes))
        return combine(*halves).folded(combine, to)

    def sum(self) -> Value:
        return self.folded(Value.__add__)

    def to(self, element: ir.Type, conversion: str) -> Value:
        """`conversion` is LLVM's name for it, such as `trunc` or `sitofp`."""
        return Value(getattr(writer.get(), conversion)(self.raw, _vector_of(element, self.lanes)))

    def bits_as(self, element: ir.Type) -> Value:
        lanes = self.lanes * _bits(self.element) // _bits(element)
        return Value(writer.get().bitcast(self.raw, _vector_of(element, lanes)))


class Int(Value):
    """A kernel's parameter of 64 bits."""


class Float(Value):
    """A kernel's parameter of 32 bits."""


def _bits(element: ir.Type) -> int:
    return int(element.intrinsic_name[1:])


def constant(number: float, element: ir.Type = F32, lanes: int = 1) -> Value:
    return Value(_vector_of(element, lanes)(number))


def vector(numbers: list[float]) -> Value:
    return Value(_vector_of(F32, len(numbers))(numbers if len(numbers) > 1 else numbers[0]))


def _index(at: Value | int) -> Value:
    return at if isinstance(at, Value) else constant(at, I64)


def alike(*operands: Operand) -> list[Value]:
    widest = max((x for x in operands if isinstance(x, Value)), key=lambda x: x.lanes)
    return [
        x.spread(widest.lanes)
        if isinstance(x, Value)
        else constant(x, widest.element, widest.lanes)
        for x in operands
    ]


def intrinsic(name: str, result: ir.Type, *operands: Value) -> Value:
    module, raws = writer.get().module, [each.raw for each in operands]
    kind = ir.FunctionType(result, [raw.type for raw in raws])
    function = module.globals.get(f"llvm.{name}") or ir.Function(module, kind, f"llvm.{name}")
    return Value(writer.get().call(function, raws))


def _overloaded(name: str, *operands: Operand) -> Value:
    first, *_ = values = alike(*operands)
    prefix = f"v{first.lanes}" * (first.lanes > 1)
    return intrinsic(f"{name}.{prefix}{first.element.intrinsic_name}", first.raw.type, *values)


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """a·b + c, rounded once."""
    return _overloaded("fma", a, b, c)


def sqrt(x: Value) -> Value:
    return _overloaded("sqrt", x)


def where(condition: Value, a: Operand, b: Operand) -> Value:
    return Value(writer.get().select(condition.raw, *(each.raw for each in alike(a, b))))


def maximum(a: Value, b: Operand) -> Value:
    return where(a > b, a, b)


def minimum(a: Value, b: Operand) -> Value:
    return where(a < b, a, b)


def rounded(x: Value, element: ir.Type) -> Value:
    """To integers of up to 16 bits, which wrap around. Unlike LLVM's, it is defined for a NaN."""
    return (x + ROUNDER).bits_as(I32).to(element, "trunc")


def exp(x: Value) -> Value:
    """eˣ = 2ⁿ·eʳ with |r| ≤ ln 2 / 2, to within 10⁻⁶ of itself, for x clipped to ±80."""
    x = minimum(maximum(x, -80), 80)
    shifted = fma(x, math.log2(math.e), ROUNDER)
    r, series = fma(shifted - ROUNDER, -math.log(2), x), constant(1 / math.factorial(6))
    for power in reversed(range(6)):
        series = fma(series, r, 1 / math.factorial(power))
    return (series.bits_as(I32) + (shifted.bits_as(I32) << 23)).bits_as(F32)


class Pointer:
    """The address of an array's element. Assigning a vector writes all its lanes."""

    element: ClassVar[ir.Type]
    dtype: ClassVar[type[np.generic]]

    def __init__(self, raw: ir.Value) -> None:
        self.raw = raw

    @classmethod
    def local(cls, count: int) -> Self:
        """Scratch memory on the stack, with any contents."""
        return cls(_reserved(cls.element, count))

    def read_as[Kind: Pointer](self, kind: type[Kind]) -> Kind:
        return kind(self.raw)

    def __add__(self, at: Value | int) -> Self:
        return type(self)(writer.get().gep(self.raw, [_index(at).raw], source_etype=self.element))

    def __getitem__(self, at: Value | int) -> Value:
        return self.vector(at, 1)

    def vector(self, at: Value | int = 0, lanes: int = LANES) -> Value:
        kind = _vector_of(self.element, lanes)
        return Value(writer.get().load((self + at).raw, align=1, typ=kind))

    def __setitem__(self, at: Value | int, value: Value) -> None:
        assert value.element == self.element
        writer.get().store(value.raw, (self + at).raw, align=1)

    def prefetch(self, at: Value | int = 0) -> None:
        """Start fetching a line. Any address is safe."""
        for_reading, near, data = (constant(each, I32) for each in (0, 3, 1))
        intrinsic("prefetch.p0", ir.VoidType(), Value((self + at).raw), for_reading, near, data)


class Bytes(Pointer):
    element, dtype = I8, np.uint8


class Ints(Pointer):
    element, dtype = I32, np.int32


class Longs(Pointer):
    element, dtype = I64, np.int64


class Floats(Pointer):
    element, dtype = F32, np.float32


class Levels(Pointer):
    """Signed bytes, read as float32."""

    element, dtype = I8, np.int8

    def vector(self, at: Value | int = 0, lanes: int = LANES) -> Value:
        return super().vector(at, lanes).to(F32, "sitofp")


class Halves(Pointer):
    """Stored in 16 bits, and read and written as float32."""

    element, dtype = F16, np.float16

    def vector(self, at: Value | int = 0, lanes: int = LANES) -> Value:
        return super().vector(at, lanes).to(F32, "fpext")

    def __setitem__(self, at: Value | int, value: Value) -> None:
        super().__setitem__(at, value.to(F16, "fptrunc"))


def _reserved(kind: ir.Type, count: int | None = None) -> ir.Value:
    with writer.get().goto_entry_block():
        place: Any = writer.get().alloca(kind, count)
    place.type, place.align = ADDRESS, LINE if count else None
    return place


class Variable:
    """A value that a loop changes. It lives in a register."""

    def __init__(self, first: Value) -> None:
        self._kind, self._place = first.raw.type, _reserved(first.raw.type)
        self.value = first

    @property
    def value(self) -> Value:
        return Value(writer.get().load(self._place, typ=self._kind))

    @value.setter
    def value(self, value: Value) -> None:
        assert value.raw.type == self._kind
        writer.get().store(value.raw, self._place)


def when(condition: Value) -> AbstractContextManager[object]:
    branch: AbstractContextManager[object] = writer.get().if_then(condition.raw)
    return branch


def repeat(condition: Callable[[], Value]) -> Iterator[None]:
    """`for _ in repeat(...)` is a `while` loop."""
    write = writer.get()
    test, body, after = (write.append_basic_block() for _ in range(3))
    write.branch(test)
    write.position_at_end(test)
    write.cbranch(condition().raw, body, after)
    write.position_at_end(body)
    yield
    write.branch(test)
    write.position_at_end(after)


def loop(start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Value]:
    at = Variable(_index(start))
    for _ in repeat(lambda: at.value < stop):
        yield at.value
        at.value += step


def set_lanes(condition: Value) -> Iterator[Value]:
    """A loop over the lanes in which it holds, of up to 64."""
    left = Variable(condition.bits_as(ir.IntType(condition.lanes)).to(I64, "zext"))
    for _ in repeat(lambda: left.value.differs(0)):
        yield intrinsic("cttz.i64", I64, left.value, constant(0, ir.IntType(1)))
        left.value &= left.value - 1
