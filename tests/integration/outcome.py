"""How a program that links the library has ended."""

from dataclasses import dataclass

from support.daemon import SANITIZER_REPORT

PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Outcome:
    status: int
    output: str
    errors: str

    @classmethod
    def of(cls, process):
        """Waits for it. Neither a signal nor a sanitizer may have ended it."""
        output, errors = process.communicate(timeout=PATIENCE_SECONDS)
        assert process.returncode >= 0 and not SANITIZER_REPORT.search(errors), errors
        return cls(process.returncode, output, errors)
