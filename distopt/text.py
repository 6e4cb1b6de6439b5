"""Users' text on its way to a terminal or a figure."""


def printable(text: str, keep: str = "") -> str:
    """Blank the control characters not in `keep`: they would drive a terminal, or break an SVG."""
    return "".join(char if char.isprintable() or char in keep else " " for char in text)
