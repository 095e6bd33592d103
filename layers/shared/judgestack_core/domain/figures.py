"""Numbers as people read them."""


def as_figure(value: float, digits: int = 3) -> str:
    """A mean or a score, to so many significant digits but never as a power of ten."""
    if abs(value) >= 10 ** (digits - 1):
        return f"{value:,.0f}"
    return f"{value:.{digits}g}" if abs(value) >= 0.001 else f"{value:.6f}".rstrip("0").rstrip(".")


def as_change(value: float) -> str:
    return ("+" if value >= 0 else "") + as_figure(value)
