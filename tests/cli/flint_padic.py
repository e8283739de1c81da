"""FLINT's p-adic numbers, which python-flint ships in its library but does not wrap."""

import ctypes
from fractions import Fraction
from pathlib import Path

import flint

(PATH,) = (Path(flint.__file__).parents[1] / "python_flint.libs").glob("libflint*")
LIBRARY = ctypes.CDLL(str(PATH))


def blank():
    """Room for any of FLINT's structs here. Zeros are a valid fmpz."""
    return (ctypes.c_long * 16)()


class Padics:
    """Q_p, in which FLINT reduces each result modulo p^precision."""

    def __init__(self, p):
        prime = blank()
        LIBRARY.fmpz_set_ui(prime, ctypes.c_ulong(p))
        self.context = blank()
        LIBRARY.padic_ctx_init(self.context, prime, ctypes.c_long(0), ctypes.c_long(0), 0)

    def number(self, value, precision):
        fraction, made = blank(), blank()
        LIBRARY.fmpq_set_str(fraction, str(value).encode(), 10)
        LIBRARY.padic_init2(made, ctypes.c_long(precision))
        LIBRARY.padic_set_fmpq(made, fraction, self.context)
        return made

    def fraction(self, number):
        fraction, text = blank(), ctypes.create_string_buffer(1 << 14)
        LIBRARY.padic_get_fmpq(fraction, number, self.context)
        LIBRARY.fmpq_get_str(text, 10, fraction)
        return Fraction(text.value.decode())

    def reduced(self, value, precision):
        return self.fraction(self.number(value, precision))

    def apply(self, operation, a, b, precision):
        """`add`, `sub`, `mul` or `div`, on operands that are held to far more digits."""
        result = self.number(0, precision)
        operands = [self.number(each, precision + 200) for each in (a, b)]
        getattr(LIBRARY, f"padic_{operation}")(result, *operands, self.context)
        return self.fraction(result)
