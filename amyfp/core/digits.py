"""Numbers as a person reads them, beside a verdict that rests on them."""

from itertools import count


def shown(value: float, digits: int, *limits: float) -> str:
    """To so many decimals, or as many more as keep it on its own side of each limit: 9.96 is not '10.0, negative'.

    Two numbers that are each other's limit get the same decimals.
    """

    def hides_a_difference(decimals: int) -> bool:
        return any(value != limit and round(value, decimals) == round(limit, decimals) for limit in limits)

    return f"{value:z.{next(decimals for decimals in count(digits) if not hides_a_difference(decimals))}f}"


def rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)


def minutes(window_min: tuple[float, float] | None) -> str | None:
    return "-".join(f"{round(minute, 1):g}" for minute in window_min) if window_min else None
