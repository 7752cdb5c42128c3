"""The one exception that exosift raises for input that it cannot use."""


class InputError(ValueError):
    """A file or an argument cannot be used. The message names it and the cause."""
