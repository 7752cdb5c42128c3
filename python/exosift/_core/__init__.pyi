from . import corrections, ifs, irac

__all__ = ["__version__", "corrections", "ifs", "irac", "set_threads", "threads"]

__version__: str

def threads() -> int: ...
def set_threads(count: int) -> None: ...
