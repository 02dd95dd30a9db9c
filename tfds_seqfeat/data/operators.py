"""Refuses what only an array can do on the containers that look like one, and says what to do."""

from collections.abc import Callable

from tfds_seqfeat.data import callers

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
    """Has a named tuple refuse arithmetic, with the advice to compute on its `values`."""
    name = cls.__name__
    return refusing_operators(
        f"sf.{name} holds several arrays. Compute on its .values, as in "
        f"x.values > 0 or x._replace(values=x.values / 255)."
    )(cls)


def no_tuple_in_functions[T: type](cls: T) -> T:
    """In a user's function, refuses the operators that would answer for the tuple of its members.

    Libraries that walk through nested structures still get those answers.
    """

    def guard(name: str, remedy: str) -> None:
        as_tuple = getattr(tuple, name)

        def guarded(self: object, *others: object) -> object:
            if callers.is_users_function():
                raise TypeError(f"sf.{cls.__name__} holds several arrays. {remedy}")
            return as_tuple(self, *others)

        setattr(cls, name, guarded)

    guard("__len__", "The length of its sequence is x.lengths[0].")
    guard("__getitem__", "Pick its elements with x.take(index), or index its array: x.values[1:].")
    for name in ("__eq__", "__ne__"):
        guard(name, 'Compare its .values, as in (x.values != b"").any().')
    return cls
