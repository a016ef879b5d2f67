"""Rounding of integers."""


def ceil_div(x: int, y: int) -> int:
    return -(-x // y)


def balanced_size(count: int, most: int) -> int:
    """The size of the fewest equal parts of `count` that are no larger than `most`."""
    return ceil_div(count, ceil_div(count, most))


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def round_up(x: int, multiple: int) -> int:
    return ceil_div(x, multiple) * multiple
