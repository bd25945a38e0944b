"""Compiled programs, and what the engine needs to know about them."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import jax

from jaxcv.engine.threads import batches_lapack, lapack

# Each takes about a hundred memory maps, and Linux ends a process that has 65,530.
_MOST_PROGRAMS = 256
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,  # bits, where the processor has them
    # Loops of small kernels are bound by their number: copy less, and take a sum in one kernel.
    "xla_cpu_copy_insertion_use_region_analysis": True,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}
if jax.__version_info__ < (0, 13):  # an experimental option, which a later JAX may drop
    # A product that is fused with a sum runs at a third of the speed.
    _CPU_OPTIONS["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
_HASTY = {"xla_backend_optimization_level": 0}  # compiles in half the time


class Program:
    """It compiles in the background, so that the next can be traced meanwhile."""

    def __init__(self, traced: Any, on_cpu: bool, hasty: bool) -> None:
        self.outputs = traced.out_info  # their shapes
        self.solitary = on_cpu and batches_lapack(traced.jaxpr)  # see `threads`
        options = _CPU_OPTIONS | (_HASTY if hasty else {}) if on_cpu else {}
        pool = ThreadPoolExecutor(1)
        self._executable = pool.submit(_compile, traced.lower(), options, jax.enable_x64.value)
        pool.shutdown(wait=False)

    @cached_property
    def size(self) -> int:
        """The bytes that it allocates on each device, or 0 if JAX cannot say."""
        memory = self._executable.result().memory_analysis()
        return 0 if memory is None else memory.temp_size_in_bytes + memory.output_size_in_bytes

    def __call__(self, *arguments: Any) -> Any:
        executable = self._executable.result()
        if not self.solitary:
            return executable(*arguments)
        with lapack:
            return jax.block_until_ready(executable(*arguments))


_programs: dict[Any, Program] = {}


def compiled(
    function: Any, arguments: Any, *, devices: tuple[Any, ...], hasty: bool, **options: Any
) -> Program:
    """A `hasty` program has too little work to repay optimizing it."""
    traced = function.trace(*arguments, **options)
    if (key := (function, traced.jaxpr, devices, hasty)) not in _programs:
        if len(_programs) >= _MOST_PROGRAMS:
            forget()
            return compiled(function, arguments, devices=devices, hasty=hasty, **options)
        _programs[key] = Program(traced, devices[0].platform == "cpu", hasty)
    return _programs[key]


def forget() -> None:
    """Let go of every program, here and in JAX's caches."""
    for function in {function for function, *_ in _programs}:
        function.clear_cache()
    _programs.clear()


def _compile(lowered: Any, options: Any, x64: bool) -> Any:
    """The options only save time, so leave out any that this version of XLA refuses."""
    try:
        with jax.enable_x64(x64):
            return lowered.compile(options)
    except jax.errors.JaxRuntimeError as error:
        known = {name: value for name, value in options.items() if name not in str(error)}
        if known == options:
            raise
        return _compile(lowered, known, x64)
