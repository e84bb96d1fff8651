"""Renders the text of a mail or a chat message."""

from typing import Any

from django.template.loader import render_to_string

from .formats import one_line


def render_message(template: str, context: dict[str, Any]) -> tuple[str, str]:
    """Return the first line, and the rest without the blank lines that tags leave behind."""
    subject, _, body = render_to_string(template, context, using="mail").strip().partition("\n")
    paragraphs = (part.strip("\n") for part in body.split("\n\n"))
    return one_line(subject), "\n\n".join(filter(None, paragraphs))
