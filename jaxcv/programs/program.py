"""One compiled program, and what the engine needs to know about it."""

import pickle
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import jax
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from jaxcv.programs.lapack import batches_lapack, lapack

_CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 1,  # runs as fast as 3, and compiles in a fifth less time
    "xla_cpu_prefer_vector_width": 512,  # bits, where the processor has them
    # Loops of small kernels are bound by their number: copy less, and take a sum in one kernel.
    "xla_cpu_copy_insertion_use_region_analysis": True,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # reuses buffers in cache
    # A product that is fused with a sum runs at a third of the speed.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
_HASTY = {"xla_backend_optimization_level": 0}  # compiles in two thirds of that time


_compiling = threading.local()  # each program compiles in a thread of its own


def _note_reuse(event: str, **_: Any) -> None:
    """What comes from JAX's own persistent cache would be serialized without its machine code."""
    if event == "/jax/compilation_cache/cache_hits":
        _compiling.reused = True


jax.monitoring.register_event_listener(_note_reuse)


class _Executable(NamedTuple):
    run: jax.stages.Compiled
    size: int


class Program:
    """It compiles in the background, so that the next can be traced meanwhile."""

    def __init__(self, outputs: Any, solitary: bool, executable: Future[_Executable]) -> None:
        self.outputs = outputs  # their shapes
        self.solitary = solitary  # see `lapack`
        self._executable = executable

    @staticmethod
    def compiled(
        traced: Any, on_cpu: bool, hasty: bool, keep: Callable[[bytes], None] | None
    ) -> "Program":
        """`keep` is given what `loaded` takes. Some programs cannot be serialized once they ran."""
        outputs, solitary = traced.out_info, on_cpu and batches_lapack(traced.jaxpr)
        hasty |= jax.config.values["jax_disable_most_optimizations"]
        options = _CPU_OPTIONS | (_HASTY if hasty else {}) if on_cpu else {}

        def build(lowered: Any, x64: bool) -> _Executable:
            run = _compile(lowered, options, x64)
            memory = run.memory_analysis()
            size = 0 if memory is None else memory.temp_size_in_bytes + memory.output_size_in_bytes
            if keep is not None and not hasattr(_compiling, "reused"):
                with suppress(Exception):  # the program is good, even if it cannot be kept
                    keep(pickle.dumps((outputs, solitary, size, serialize(run))))
            return _Executable(run, size)

        pool = ThreadPoolExecutor(1)
        executable = pool.submit(build, traced.lower(), jax.enable_x64.value)
        pool.shutdown(wait=False)
        return Program(outputs, solitary, executable)

    @staticmethod
    def loaded(kept: bytes, device: Any) -> "Program":
        outputs, solitary, size, (code, in_tree, out_tree) = pickle.loads(kept)
        run = deserialize_and_load(code, in_tree, out_tree, device.client, [device])
        executable = Future[_Executable]()
        executable.set_result(_Executable(run, size))
        return Program(outputs, solitary, executable)

    @property
    def size(self) -> int:
        """The bytes that it allocates on each device, or 0 if JAX cannot say."""
        return self._executable.result().size

    def __call__(self, *arguments: Any) -> Any:
        run = self._executable.result().run
        if not self.solitary:
            return run(*arguments)
        with lapack:
            return jax.block_until_ready(run(*arguments))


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
