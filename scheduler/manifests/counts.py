"""Whole numbers in labels and annotations, where anybody may have written anything."""


def count_in(text: str, digits: int = 9) -> int | None:
    """None unless the text is at most that many ASCII digits. The default keeps it within a Kubernetes int32."""
    return int(text) if text.isascii() and text.isdigit() and len(text) <= digits else None
