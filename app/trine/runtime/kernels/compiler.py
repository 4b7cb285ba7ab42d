"""Turns a kernel into machine code.

A kernel is a function of a `Share`, then of parameters that its annotations describe, then of
keywords that are fixed when it is compiled. All are called alike: (arguments, piece, pieces).
"""

import inspect
import threading
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from llvmlite import binding, ir

from trine.runtime.kernels.language import (
    ADDRESS,
    F32,
    I32,
    I64,
    Float,
    Longs,
    Pointer,
    Value,
    loop,
    writer,
)

SIGNATURE = ir.FunctionType(ir.VoidType(), [ADDRESS, I64, I64])

type Source = Callable[..., None]


@dataclass(frozen=True)
class Processor:
    name: str
    features: frozenset[str]


HOST = Processor(
    binding.get_host_cpu_name(),
    frozenset(name for name, has in binding.get_host_cpu_features().items() if has),
)
_compiling = threading.Lock()


@dataclass(frozen=True)
class Share:
    """The part of a kernel's work that one call does."""

    piece: Value
    pieces: Value

    def bounds(self, count: Value) -> tuple[Value, Value]:
        return count * self.piece // self.pieces, count * (self.piece + 1) // self.pieces

    def of(self, count: Value) -> Iterator[Value]:
        return loop(*self.bounds(count))


@dataclass(frozen=True)
class Kernel:
    address: int
    parameters: list[type[Value | Pointer]]
    owner: object  # of the memory that the code lies in


def compiled(source: Source, **fixed: Hashable) -> Kernel:
    with _compiling:
        return _compiled(source, **fixed)


@lru_cache(256)  # some hold a model's weights, and models come and go
def _compiled(source: Source, **fixed: Hashable) -> Kernel:
    engine = binding.create_mcjit_compiler(*optimized(source, HOST, **fixed))
    engine.finalize_object()
    return Kernel(engine.get_function_address(source.__name__), _parameters(source), engine)


def optimized(source: Source, processor: Processor, **fixed: Hashable) -> tuple[Any, Any]:
    """A kernel's LLVM module, and the machine that turns it into code."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    # A virtual machine can lack features that its processor's name implies.
    known = sorted(binding.get_host_cpu_features())
    features = ",".join("-+"[name in processor.features] + name for name in known)
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(processor.name, features, jit=True)
    module = binding.parse_assembly(str(_written(source, fixed)))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_loop_rotate_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.PipelineTuningOptions()))
    return module, machine


def _parameters(source: Source) -> list[type[Value | Pointer]]:
    _, *parameters = inspect.signature(source).parameters.values()
    return [each.annotation for each in parameters if each.kind != each.KEYWORD_ONLY]


def _written(source: Source, fixed: dict[str, Hashable]) -> ir.Module:
    function = ir.Function(ir.Module(), SIGNATURE, source.__name__)
    entry, body = function.append_basic_block(), function.append_basic_block()
    ir.IRBuilder(entry).branch(body)  # the entry is left to variables
    with writer.set(write := ir.IRBuilder(body)):
        given, *share = function.args
        arguments = []
        for at, kind in enumerate(_parameters(source)):
            bits = Longs(given)[at]
            if kind is Float:
                bits = bits.to(I32, "trunc").bits_as(F32)
            elif issubclass(kind, Pointer):
                bits = bits.to(ADDRESS, "inttoptr")
            arguments.append(kind(bits.raw))
        source(Share(*map(Value, share)), *arguments, **fixed)
        write.ret_void()
    return function.module
