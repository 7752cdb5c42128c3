"""TensorFlow and Keras, loaded without their start-up messages."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from exosift._core import threads
from exosift._errors import InputError

__all__ = ["keras", "tf"]


@contextmanager
def _silenced() -> Iterator[None]:
    """TensorFlow's C++ writes some notices to the descriptor before it reads its log level."""
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("KERAS_BACKEND", "tensorflow")
try:
    with _silenced():
        import keras
        import tensorflow as tf
except ModuleNotFoundError:
    raise InputError("C3PO and C-LANDO need TensorFlow: pip install 'exosift[nn]'") from None
if keras.backend.backend() != "tensorflow":
    raise InputError("C3PO and C-LANDO need Keras on TensorFlow: set KERAS_BACKEND=tensorflow")
with suppress(RuntimeError):  # The user's own code has already started TensorFlow.
    tf.config.threading.set_intra_op_parallelism_threads(threads())
