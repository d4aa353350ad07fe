"""One limit on all the work of reading a file, so that no small file is expensive."""

from dataclasses import dataclass

from scoring.errors import TooCostlyError

# Work is counted in inflated bytes. Parsing a byte in Python takes this much longer.
PARSING = 64


@dataclass
class Budget:
    limit: int
    spent: int = 0

    def spend(self, work: int) -> None:
        self.spent += work
        if self.spent > self.limit:
            raise TooCostlyError(
                "The file takes far more work to read than its clips can need. Save only the "
                "array of clips, with numpy.save."
            )
