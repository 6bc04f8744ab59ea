"""What many fixtures have in common."""

from contextlib import ExitStack, closing


def closed_afterwards(make):
    """For `yield from` in a fixture. Gives `make`, and closes all that it made, the last first."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            closing(make(*arguments, **options))
        )
