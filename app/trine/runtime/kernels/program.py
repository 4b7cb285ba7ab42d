"""A list of kernel calls that runs in one go, on several threads, without the interpreter lock."""

import ctypes
import math
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from trine.runtime.arrays import Array
from trine.runtime.kernels.compiler import SIGNATURE, Kernel, Share, Source, compiled
from trine.runtime.kernels.language import (
    I64,
    LINE,
    Float,
    Longs,
    Pointer,
    Value,
    intrinsic,
    loop,
    repeat,
    when,
    writer,
)

CALL = 16  # numbers that describe one call: its kernel's address, then the arguments
# Places in a tape. The two counters have a cache line each. From BOUNDS on lie the places of each
# stage's first call, and of the tape's end.
TAKEN, DONE, STAGES, BOUNDS = 0, 8, 16, 17

_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
_helpers = ThreadPoolExecutor(thread_name_prefix="kernels")


def aligned(shape: Sequence[int], dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + LINE, np.uint8)
    return memory[-memory.ctypes.data % LINE :][:size].view(dtype).reshape(shape)


@dataclass(frozen=True, eq=False)
class Scratch:
    """Rows that pass from one kernel to another. What no kernel writes stays zero."""

    width: int
    stride: int
    dtype: type[np.generic] = np.float32


type Argument = float | Array | Scratch | str  # a string names what is given to each run


def _word(argument: float | Array, kind: type[Value | Pointer]) -> int:
    if not issubclass(kind, Pointer):
        return int(np.float32(argument).view(np.int32)) if kind is Float else int(argument)
    if not (
        isinstance(argument, np.ndarray)
        and argument.dtype == kind.dtype
        and argument.flags.c_contiguous
    ):
        raise TypeError(f"a kernel takes contiguous {kind.__name__} here")
    return argument.ctypes.data


def _play(share: Share, tape: Longs) -> None:
    """Each thread takes the next piece once the stages before it are done, until all are.

    A thread that waits holds nothing, so one that comes late or never delays no other.
    """
    write, pieces = writer.get(), share.pieces

    def counter(at: int) -> Value:
        return Value(write.load_atomic((tape + at).raw, "acquire", 8, typ=I64))

    total = tape[STAGES] * pieces
    for _ in repeat(lambda: counter(DONE) < total):
        piece = counter(TAKEN)
        with when((piece < total) & (counter(DONE) >= piece - piece % pieces)):
            exchange = write.cmpxchg(
                (tape + TAKEN).raw, piece.raw, (piece + 1).raw, "acq_rel", "acquire"
            )
            with when(Value(write.extract_value(exchange, 1))):
                bounds = tape + (BOUNDS + piece // pieces)
                for call in loop(bounds[0], bounds[1], CALL):
                    kernel = write.inttoptr(tape[call].raw, SIGNATURE.as_pointer())
                    write.call(kernel, [(tape + call + 1).raw, (piece % pieces).raw, pieces.raw])
                write.atomic_rmw("add", (tape + DONE).raw, I64(1), "release")
        intrinsic("x86.sse2.pause", ir.VoidType())


class Program:
    def __init__(self) -> None:
        self._calls: list[tuple[Kernel, Sequence[Argument]]] = []
        self._stages = [0]  # each one's first call
        self.player = compiled(_play)

    def barrier(self) -> None:
        """Between two barriers, a piece may read only what the same piece has written."""
        if self._stages[-1] < len(self._calls):
            self._stages.append(len(self._calls))

    def call(self, source: Source, *arguments: Argument, **fixed: Hashable) -> None:
        self._calls.append((compiled(source, **fixed), arguments))

    @cached_property
    def _homes(self) -> dict[Scratch, Scratch]:
        """Whose memory each scratch uses: that of an earlier one of its form, once that is read."""
        uses = [[x for x in arguments if isinstance(x, Scratch)] for _, arguments in self._calls]
        last = {each: at for at, used in enumerate(uses) for each in used}
        homes, busy_until = dict[Scratch, Scratch](), dict[Scratch, int]()
        for at, used in enumerate(uses):
            for new in (each for each in used if each not in homes):
                free = (x for x, end in busy_until.items() if end < at and vars(x) == vars(new))
                homes[new] = next(free, new)
                busy_until[homes[new]] = last[new]
        return homes

    @cached_property
    def template(self) -> tuple[Array, Array, Array, dict[str | Scratch, type[Value | Pointer]]]:
        """The tape's constants, its blanks, and which of the open arguments fills each blank."""
        first = BOUNDS + len(self._stages) + 1
        tape = np.zeros(first + CALL * len(self._calls), np.int64)
        tape[STAGES] = len(self._stages)
        tape[BOUNDS:first] = first + CALL * np.array([*self._stages, len(self._calls)])
        blanks, kinds = {}, dict[str | Scratch, type[Value | Pointer]]()
        for start, (kernel, arguments) in zip(
            range(first, len(tape), CALL), self._calls, strict=True
        ):
            assert len(arguments) < CALL
            tape[start] = kernel.address
            pairs = zip(arguments, kernel.parameters, strict=True)
            for at, (argument, kind) in enumerate(pairs, start + 1):
                if isinstance(argument, str | Scratch):
                    key = argument if isinstance(argument, str) else self._homes[argument]
                    kinds[key] = kind
                    blanks[at] = list(kinds).index(key)
                else:
                    tape[at] = _word(argument, kind)
        return tape, np.array([*blanks], np.int64), np.array([*blanks.values()], np.int64), kinds


class Workspace:
    """What one run of a program needs at a time. It holds on to the arrays of its last run."""

    def __init__(self, program: Program, rows: int = 0) -> None:
        self._program, self.rows = program, rows
        self._constants, self._blanks, self._fillers, self._kinds = program.template
        self._values: list[Array | int | None] = [
            None if isinstance(x, str) else aligned((rows, x.stride), x.dtype) for x in self._kinds
        ]
        self._named = [
            (at, x, kind) for at, (x, kind) in enumerate(self._kinds.items()) if isinstance(x, str)
        ]
        self._words = np.array(
            [x.ctypes.data if isinstance(x, np.ndarray) else 0 for x in self._values], np.int64
        )
        self._play = _Entry(program.player.address)

    def run(self, given: Mapping[str, Array | int], threads: int) -> None:
        for at, name, kind in self._named:
            if (value := given[name]) is not self._values[at]:  # most are the last step's
                self._words[at], self._values[at] = _word(value, kind), value
        tape = self._constants.copy()
        tape[self._blanks] = self._words[self._fillers]
        arguments = (ctypes.c_void_p * 1)(tape.ctypes.data)

        def play(_keeps_alive: object = (tape, self._program.player)) -> None:
            self._play(arguments, 0, threads)  # a late helper reads the counters, and nothing else

        try:
            for _ in range(threads - 1):
                _helpers.submit(play)
        finally:  # even when interrupted, no helper may outlast the caller's arrays
            play()


def run(source: Source, *arguments: float | Array, **fixed: Hashable) -> None:
    """One kernel, on this thread."""
    kernel = compiled(source, **fixed)
    words = [_word(*pair) for pair in zip(arguments, kernel.parameters, strict=True)]
    _Entry(kernel.address)((ctypes.c_int64 * len(words))(*words), 0, 1)
