"""Key bindings."""

from textual.binding import Binding


def key(keys: str, action: str, label: str, meaning: str = "", *, show: bool = True) -> Binding:
    """`label` is for the footer and `meaning` for the help.

    Priority makes a key act before the next one is routed, so that what is typed straight after `/` lands in
    the search box. Text boxes still get the characters that they can take.
    """
    return Binding(keys, action, label, show=show, priority=True, tooltip=meaning or label)


def quiet_key(keys: str, action: str, meaning: str) -> Binding:
    """In the help, but not in the footer."""
    return key(keys, action, meaning, show=False)
