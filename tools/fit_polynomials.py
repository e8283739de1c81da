"""Fits the polynomials of the vector math, and prints kernel/math/polynomials.h.

Run it with mpmath installed, then format the header:

    python tools/fit_polynomials.py > kernel/math/polynomials.h && ./dev format
"""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp

mp.mp.dps = 80
Function = Callable[[mp.mpf], mp.mpf]


@dataclass(frozen=True)
class Target:
    """A function to fit on [low, high]. `weight` turns its error into the result's relative one."""

    name: str
    meaning: str
    function: Function
    weight: Function
    low: float
    high: dict[str, float]


TARGETS = [
    Target(
        "exp",
        "(e^r - 1 - r) / r^2, for |r| <= ln(2) / 2",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: abs(r**2 / mp.expm1(r)),
        -0.347,
        {"f32": 0.347, "f64": 0.347},
    ),
    Target(
        "log",
        "(2 atanh(s) / s - 2) / z, for z = s^2 <= 0.0295",
        lambda z: (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z,
        lambda z: z / 2,
        0,
        {"f32": 0.0295, "f64": 0.0295},
    ),
    Target(
        "erf_near",
        "erf(x) / x - 1, for z = x^2 <= 1",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        0,
        {"f32": 1, "f64": 1},
    ),
    Target(
        "log_erfc",
        "log(erfc(1 + t)), as far as erf differs from 1",
        lambda t: mp.log(mp.erfc(1 + t)),
        lambda t: mp.erfc(1 + t) / mp.erf(1 + t),
        0,
        {"f32": 3, "f64": 5},
    ),
    Target(
        "sin",
        "(sin(r) / r - 1) / z, for z = r^2 <= (pi / 4)^2",
        lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.sinc(mp.sqrt(z)),
        0,
        {"f32": 0.62, "f64": 0.62},
    ),
    Target(
        "cos",
        "(cos(r) - 1) / z, for z = r^2 <= (pi / 4)^2",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
        0,
        {"f32": 0.62, "f64": 0.62},
    ),
    Target(
        "asin",
        "(asin(s) / s - 1) / z, for z = s^2 <= 1 / 4",
        lambda z: (mp.asin(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z,
        0,
        {"f32": 0.25, "f64": 0.25},
    ),
    Target(
        "atan",
        "(atan(t) / t - 1) / z, for z = t^2 <= 1",
        lambda z: (mp.atan(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / mp.atan(mp.sqrt(z)),
        0,
        {"f32": 1, "f64": 1},
    ),
]


def fit(target: Target, high: float, terms: int) -> tuple[list[mp.mpf], mp.mpf]:
    """Nearly minimax coefficients, by Lawson's reweighted least squares, and their worst error."""
    count = 6 * terms
    middle, half = (high + target.low) / 2, (high - target.low) / 2
    points = [middle + half * mp.cos(mp.pi * (i + 0.5) / count) for i in range(count)]
    rows = [[target.weight(x) * x**power for power in range(terms)] for x in points]
    values = [target.weight(x) * target.function(x) for x in points]
    emphasis = [mp.mpf(1)] * count
    for _ in range(12):
        roots = [mp.sqrt(share) for share in emphasis]
        matrix = mp.matrix([[root * v for v in row] for root, row in zip(roots, rows, strict=True)])
        wanted = mp.matrix([root * value for root, value in zip(roots, values, strict=True)])
        coefficients = list(mp.lu_solve(matrix, wanted))
        errors = [abs(mp.fdot(r, coefficients) - v) for r, v in zip(rows, values, strict=True)]
        emphasis = [share * e / max(errors) for share, e in zip(emphasis, errors, strict=True)]
    return coefficients, max(errors)


def shortest_fit(target: Target, name: str, precision: int) -> list[mp.mpf]:
    """The fewest terms whose error is below half of one rounding's."""
    for terms in range(2, 40):
        coefficients, error = fit(target, target.high[name], terms)
        if error < mp.ldexp(0.5, -precision):
            return coefficients
    raise ValueError(f"no polynomial fits {target.name}")


def digits_of_two_over_pi(width: int, count: int) -> str:
    """The first digits after the point, in base 2^width."""
    with mp.workprec(width * count + 64):
        whole = int(mp.ldexp(2 / mp.pi, width * count))
    return ", ".join(hex((whole >> width * i) % 2**width) for i in reversed(range(count)))


def main() -> None:
    print("// Coefficients of the vector math's polynomials, lowest power first.")
    print("// Written by tools/fit_polynomials.py.")
    print("#pragma once\n\n#include <array>\n\nnamespace assay::kernel {\n")
    print("/// What ln 2 exceeds its short head by.")
    for name, head in [("f32", "0x1.62e4p-1"), ("f64", "0x1.62e42feep-1")]:
        tail = float(mp.log(2) - float.fromhex(head))
        print(f"inline constexpr double ln2_tail_{name} = {tail!r};")
    print("\n/// 2 / pi in base 2^28 and in base 2^24: enough for the largest f32, and f64.")
    for name, width, count in [("f32", 28, 7), ("f64", 24, 50)]:
        digits = digits_of_two_over_pi(width, count)
        print(f"inline constexpr std::array two_over_pi_{name} = {{{digits}}};")
    for target in TARGETS:
        print(f"\n/// {target.meaning}.")
        for name, precision in [("f32", 24), ("f64", 53)]:
            listed = ", ".join(repr(float(c)) for c in shortest_fit(target, name, precision))
            print(f"inline constexpr std::array {target.name}_{name} = {{{listed}}};")
    print("\n}  // namespace assay::kernel")


if __name__ == "__main__":
    main()
