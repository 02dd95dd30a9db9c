"""Affine maps of the plane, one for each of many images."""

from typing import NamedTuple

from tfds_seqfeat.arrays.backend import Array, Backend


class Affine(NamedTuple):
    """Takes the point p to `scale * p + cross * swapped(p) + shift`.

    Points and members are float64, with a last axis of two: down and across. Pixel i covers the
    range from i to i + 1.

    Attributes:
        scale: The matrix's diagonal.
        shift: Where the origin goes.
        cross: What each axis takes from the other. It is None for maps that never turn or shear,
            which spares them the arithmetic.
    """

    scale: Array
    shift: Array
    cross: Array | None = None

    def of_vectors(self, vectors: Array) -> Array:
        """Maps differences of points, which are not shifted."""
        straight = self.scale * vectors
        return straight if self.cross is None else straight + self.cross * swapped(vectors)

    def of_points(self, points: Array) -> Array:
        return self.of_vectors(points) + self.shift

    def of_box(self, xp: Backend, low: Array, high: Array) -> tuple[Array, Array]:
        """Gives the corners of the upright box around a mapped one."""
        terms = [(self.scale, low, high)]
        if self.cross is not None:
            terms.append((self.cross, swapped(low), swapped(high)))
        new_low = new_high = self.shift
        for factor, least, most in terms:
            new_low = new_low + factor * xp.where(factor < 0, most, least)
            new_high = new_high + factor * xp.where(factor < 0, least, most)
        return new_low, new_high

    def after(self, first: Affine) -> Affine:
        """Gives the map that applies `first`, and then this one."""
        scale, cross = self.scale * first.scale, None
        if first.cross is not None:
            cross = self.scale * first.cross
        if self.cross is not None:
            turned = self.cross * swapped(first.scale)
            cross = turned if cross is None else cross + turned
            if first.cross is not None:
                scale = scale + self.cross * swapped(first.cross)
        return Affine(scale, self.of_points(first.shift), cross)

    def determinant(self) -> Array:
        """Gives the factor by which areas grow, on a last axis of one. A flip's is negative."""
        straight = area(self.scale)
        return straight if self.cross is None else straight - area(self.cross)

    def inverse(self, xp: Backend) -> Affine:
        """The map of an image with no pixel has no inverse, and gets finite numbers of no use."""
        if self.cross is None:
            linear = Affine(1 / unless_zero(xp, self.scale), self.shift)
        else:
            determinant = unless_zero(xp, self.determinant())
            linear = Affine(
                swapped(self.scale) / determinant, self.shift, -self.cross / determinant
            )
        return linear._replace(shift=-linear.of_vectors(self.shift))


def swapped(pairs: Array) -> Array:
    return pairs[..., ::-1]


def area(pairs: Array) -> Array:
    """Multiplies the two numbers of each pair, and keeps their axis."""
    return pairs[..., :1] * pairs[..., 1:]


def unless_zero(xp: Backend, divisors: Array) -> Array:
    """Gives 1 in place of 0."""
    return divisors + xp.float64(divisors == 0)
