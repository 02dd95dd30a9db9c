"""Refuses arithmetic on the containers that users may take for arrays, and says what to do."""

from collections.abc import Callable

_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
_OTHERS = ("lt", "le", "gt", "ge", "neg", "abs", "invert")


def refusing_operators[T: type](message: str) -> Callable[[T], T]:
    """Gives a class decorator, since a named tuple can have no base class.

    A tuple would otherwise repeat itself, or be joined to another, without a word.
    """

    def refuse(self: object, *others: object) -> object:
        raise TypeError(message)

    def refuse_unless_joined(self: object, other: object) -> object:
        """Libraries put arguments in front of any tuple."""
        return NotImplemented if isinstance(other, tuple) else refuse(self)

    def decorate(cls: T) -> T:
        for name in (*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHERS):
            setattr(cls, f"__{name}__", refuse_unless_joined if name == "radd" else refuse)
        return cls

    return decorate


def computing_on_values[T: type](cls: T) -> T:
    """The same for a named tuple whose numbers are its `values`."""
    name = cls.__name__
    return refusing_operators(
        f"sf.{name} holds several arrays. Compute on its .values, as in "
        f"x.values > 0 or x._replace(values=x.values / 255)."
    )(cls)
