"""Whose requests hold the server's work."""

from collector.data.users import Holder


def describe_holder(holder: Holder | None) -> str:
    """Take `Seen.holder(now)`. The sentence is empty if no tenant holds most of the work, or if that is not known."""
    return f"The tenant {holder.tenant} holds {holder.share:.0%} of the work in progress." if holder else ""
