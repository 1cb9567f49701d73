"""The memory limit of the solvers."""

from npgrad.base.errors import MemoryLimitError

DEFAULT_MEMORY_LIMIT_GB = 2.0  # the default of the option `memory_limit`, in GB


def validate_memory(
    operation: str,
    parameter_count: int,
    required_bytes: int,
    memory_limit: float,
    advice: str = "use solver cg, which does not form F",
) -> None:
    """Raise MemoryLimitError if `operation` requires more than `memory_limit` GB."""
    if required_bytes > memory_limit * 1e9:
        raise MemoryLimitError(
            f"{operation} requires {required_bytes / 1e9:.3g} GB ({required_bytes:,} bytes) for "
            f"P = {parameter_count:,} parameters, which exceeds "
            f"memory_limit = {memory_limit:g} GB; increase memory_limit, or {advice}"
        )
