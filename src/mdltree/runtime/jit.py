"""Numba decorators for kernels (compiled functions) and for the structs that they share."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from copy import copy
from functools import partial, update_wrapper
from importlib import import_module
from typing import Any, override

import numba
import numpy as np
from numba import extending, types
from numba.core import cgutils, event
from numba.core.compiler import Compiler
from numba.core.typing.templates import AttributeTemplate

from mdltree.runtime.jit_cache import KernelCache

# Casts for kernels. An unsigned index skips Numba's check for negative indices, and casting a constant
# avoids a specialization for its literal type.
signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]
unsigned: Callable[[Any], int] = np.uint64  # type: ignore[assignment]

# Kernels never allocate, so they need no reference counting (NRT), which slows compilation and calls.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _LinkOnlyCompiler(Compiler):
    """Skips optimization and machine code generation, which the entry kernel repeats for all its callees."""

    @override
    def define_pipelines(self) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = library = codegen.create_library(self.state.func_id.func_qualname)
        library._optimize_functions = lambda module: setattr(module, "data_layout", codegen._data_layout)
        library._optimize_final_module = lambda: None
        library._finalize_final_module = lambda: setattr(library, "_finalized", True)
        library.get_pointer_to_function = lambda _name: 0
        library._codegen = copy(codegen)
        library._codegen.set_env = lambda *_: None
        return super().define_pipelines()


# It shortens the first fit by a quarter, but patches Numba's internals, so only a tested version uses it.
_INTERNAL_COMPILER = _LinkOnlyCompiler if numba.version_info.short == (0, 68) else Compiler


def internal_jit[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile a function that only other kernels call."""
    options |= _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": _INTERNAL_COMPILER}
    return numba.njit(**options)(function)


def inline_jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only other kernels call, and inline it into them."""
    return internal_jit(function, forceinline=True)


def entry_jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, and cache its machine code on disk if possible."""
    dispatcher: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # No writable cache directory, or no readable source.
        dispatcher._cache = KernelCache(function)
    wrapper: Any = update_wrapper(partial(dispatcher), function)
    # Other kernels call an internal variant. The attribute keeps it alive: the type holds a weak reference.
    wrapper.internal_dispatcher = internal_jit(function)
    wrapper._numba_type_ = types.Dispatcher(wrapper.internal_dispatcher)
    return wrapper


def jit_struct[Class: type](class_: Class) -> Class:
    """Make kernels pass a NamedTuple class by reference. They can then read it by attribute only.

    Numba passes a plain tuple by value, as every field of every array in it. For hundreds of machine
    words, that is slow both to compile and to run.
    """

    @extending.typeof_impl.register(class_)
    def infer_type(value: Any, _context: Any) -> _StructType:
        return _StructType(types.NamedTuple([numba.typeof(field) for field in value], class_))

    return class_


class _StructType(types.Type):
    def __init__(self, tuple_type: Any) -> None:
        self.tuple_type = tuple_type
        self.field_names = tuple_type.fields
        super().__init__(tuple_type.instance_class.__name__)

    @property
    @override
    def key(self) -> Any:
        # The field names make a cached signature differ after two fields of one type are reordered.
        return self.tuple_type, self.field_names


@extending.register_model(_StructType)
class _StructPointerModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, struct_type: _StructType) -> None:
        pointer_type = manager.lookup(struct_type.tuple_type).get_value_type().as_pointer()
        super().__init__(manager, struct_type, pointer_type)


@extending.unbox(_StructType)
def _unbox_struct(struct_type: _StructType, value: Any, context: Any) -> extending.NativeValue:
    """Copy the tuple to the stack, where it lives for the duration of the call from Python."""
    native = context.unbox(struct_type.tuple_type, value)
    pointer = cgutils.alloca_once_value(context.builder, native.value)
    return extending.NativeValue(pointer, native.is_error, native.cleanup)


@extending.infer_getattr
class _StructAttributes(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct_type: _StructType, name: str) -> Any:  # type: ignore[override]
        return dict(zip(struct_type.field_names, struct_type.tuple_type.types, strict=True)).get(name)


@extending.lower_getattr_generic(_StructType)
def _load_field(_context: Any, builder: Any, struct_type: _StructType, pointer: Any, name: str) -> Any:
    field_index = struct_type.field_names.index(name)
    return builder.load(cgutils.gep_inbounds(builder, pointer, 0, field_index))


class _CompilationListener(event.Listener):
    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback

    @override
    def on_start(self, _event: event.Event) -> None:
        self._callback()

    @override
    def on_end(self, _event: event.Event) -> None:
        pass


def listen_for_compilation(callback: Callable[[], None]) -> AbstractContextManager:
    """Within the block, call `callback` whenever a kernel starts to compile, but not on a cache hit."""
    return event.install_listener("numba:compile", _CompilationListener(callback))


def import_numba_without_blas() -> None:
    """Stop Numba from importing scipy.linalg, which is slow, to detect BLAS, which no kernel uses."""
    if "scipy.linalg" in sys.modules:
        return
    sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
    try:
        import_module("numba.np.arraymath")
    finally:
        del sys.modules["scipy.linalg"]
