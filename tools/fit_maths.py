"""Prints src/kernels/cpu/vector/coefficients.hpp. It needs mpmath.

Each function is fitted on Chebyshev nodes by least squares in the relative error, which comes close
to the minimax fit. A ratio is linearised by dividing by its last denominator (Sanathanan and Koerner).
"""

from collections.abc import Callable
from typing import NamedTuple

from mpmath import mp, mpf  # type: ignore[import-not-found, import-untyped, unused-ignore]

mp.dps = 90
NODES = 120


class Fit(NamedTuple):
    name: str
    formula: str
    function: Callable[[mpf], mpf]
    low: float
    highs: tuple[float, float]  # For float32 and for float64, as are the next two.
    terms: tuple[int, int]
    divisor_terms: tuple[int, int] = (0, 0)


def of_square(function: Callable[[mpf], mpf]) -> Callable[[mpf], mpf]:
    return lambda z: function(mp.sqrt(z))


def normal_tail(a: mpf) -> mpf:
    return mp.ncdf(-a) * mp.exp(a * a / 2)


def without_zeros(t: mpf) -> mpf:
    return mp.loggamma(t + 0.5) / (t - 0.5) / (t - 1.5)


FITS = [
    Fit("exp", "(exp(r) - 1 - r) / r^2", lambda r: (mp.expm1(r) - r) / r**2, -0.347, (0.347, 0.347), (5, 11)),
    Fit(
        "log",
        "(2 atanh(s) / s - 2) / s^2, by s^2",
        of_square(lambda s: (2 * mp.atanh(s) / s - 2) / s**2),
        0,
        (0.0295, 0.0295),
        (3, 7),
    ),
    Fit(
        "sin",
        "(sin(r) - r) / r^3, by r^2",
        of_square(lambda r: (mp.sin(r) - r) / r**3),
        0,
        (0.64, 0.62),
        (3, 6),
    ),
    Fit(
        "cos",
        "(cos(r) - 1) / r^2, by r^2",
        of_square(lambda r: (mp.cos(r) - 1) / r**2),
        0,
        (0.64, 0.62),
        (4, 7),
    ),
    Fit(
        "erf", "erf(x) / x - 1, by x^2", of_square(lambda x: mp.erf(x) / x - 1), 0, (0.5625, 0.5625), (6, 11)
    ),
    Fit("tail", "P(N > a) exp(a^2 / 2)", normal_tail, 0, (14.6, 39), (5, 10), (5, 10)),
    Fit(
        "log_gamma",
        "log(gamma(x)) / (x - 1) / (x - 2), by x - 1/2",
        without_zeros,
        0,
        (7.5, 7.5),
        (6, 11),
        (5, 11),
    ),
]


def solve(fit: Fit, precision: int) -> tuple[list[mpf], list[mpf], mpf]:
    """Returns the numerator and the denominator, lowest power first, and the worst relative error."""
    terms, divisor_terms = fit.terms[precision], fit.divisor_terms[precision]
    unit = [(1 - mp.cospi((k + mpf(0.5)) / NODES)) / 2 for k in range(NODES)]
    high = mpf(fit.highs[precision])
    if divisor_terms:  # A ratio changes most near zero, so its nodes crowd there.
        unit = [u / (1 + (1 - u) * high / 5) for u in unit]
    xs = [fit.low + (high - fit.low) * u for u in unit]
    ys = [fit.function(x) for x in xs]
    divisors = [mpf(1)] * NODES
    for _ in range(5 if divisor_terms else 1):
        rows = mp.matrix(
            [
                [x**k / (y * d) for k in range(terms)] + [-(x ** (k + 1)) / d for k in range(divisor_terms)]
                for x, y, d in zip(xs, ys, divisors, strict=True)
            ]
        )
        found = list(mp.lu_solve(rows, mp.matrix([1 / d for d in divisors])))
        above, below = found[:terms], [mpf(1), *found[terms:]]
        divisors = [value_at(below, x) for x in xs]
    errors = [abs(value_at(above, x) / (d * y) - 1) for x, y, d in zip(xs, ys, divisors, strict=True)]
    return above, below, max(errors)


def value_at(coefficients: list[mpf], x: mpf) -> mpf:
    return mp.fsum(c * x**k for k, c in enumerate(coefficients))


def main() -> None:
    print("// Made by tools/fit_maths.py. Each list starts with the constant term.")
    print(
        "#pragma once\n#include <array>\n\nnamespace xg::kernels {\n\ntemplate <class T>\nstruct Coefficients;"
    )
    for precision, (name, digits) in enumerate([("float", 9), ("double", 17)]):
        print(f"\ntemplate <>\nstruct Coefficients<{name}> {{")
        for fit in FITS:
            above, below, error = solve(fit, precision)
            print(f"/// {fit.formula}, from {fit.low} to {fit.highs[precision]}, within {mp.nstr(error, 2)}.")
            lists = {fit.name: above} | ({f"{fit.name}_divisor": below} if len(below) > 1 else {})
            for label, numbers in lists.items():
                text = ", ".join(mp.nstr(c, digits) for c in numbers)
                print(f"static constexpr std::array<{name}, {len(numbers)}> {label}{{{text}}};")
        print("};")
    print("\n}  // namespace xg::kernels")


if __name__ == "__main__":
    main()
