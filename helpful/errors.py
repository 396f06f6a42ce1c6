"""The exception and the warning for faults in the input."""


class InputError(ValueError):
    """The input cannot be used. The message is one line that names the cause."""


class InputWarning(UserWarning):
    """Part of the input was ignored. The message says which part and where."""
