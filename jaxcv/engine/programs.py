"""Compiled programs, and what the engine needs to know about them."""

from typing import Any, NamedTuple

import jax

from jaxcv.engine.threads import batches_lapack, lapack

# Each takes about a hundred memory maps, and Linux ends a process that has 65,530.
_MOST_PROGRAMS = 256
# Options come and go, so each is for the versions of JAX on which it was measured.
_CPU_OPTIONS = {
    name: value
    for name, value, before in [
        ("xla_cpu_use_fusion_emitters", False, (0, 11)),  # compiles in two thirds of the time
        # A product that is fused with a sum runs at a third of the speed.
        ("xla_cpu_experimental_ynn_fusion_type", "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT", (0, 13)),
    ]
    if jax.__version_info__ < before
}


class Program(NamedTuple):
    executable: Any
    size: int  # the bytes that it allocates on each device
    solitary: bool  # see `threads`

    def __call__(self, *arguments: Any) -> Any:
        if not self.solitary:
            return self.executable(*arguments)
        with lapack:
            return jax.block_until_ready(self.executable(*arguments))


_programs: dict[Any, Program] = {}


def compiled(function: Any, devices: tuple[Any, ...], *arguments: Any, **options: Any) -> Program:
    traced = function.trace(*arguments, **options)
    if (program := _programs.get(key := (function, traced.jaxpr, devices))) is None:
        if len(_programs) >= _MOST_PROGRAMS:
            forget()
            return compiled(function, devices, *arguments, **options)
        on_cpu = devices[0].platform == "cpu"
        executable = traced.lower().compile(_CPU_OPTIONS if on_cpu else None)
        memory = executable.memory_analysis()
        size = memory.temp_size_in_bytes + memory.output_size_in_bytes
        program = _programs[key] = Program(
            executable, size, on_cpu and batches_lapack(traced.jaxpr)
        )
    return program


def forget() -> None:
    """Let go of every program, here and in JAX's caches."""
    for function in {function for function, *_ in _programs}:
        function.clear_cache()
    _programs.clear()
