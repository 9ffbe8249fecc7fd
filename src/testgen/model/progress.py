"""How a long command says where it has got to."""

from testgen.model.result import Result


class Progress:
    """Says nothing. The command line has one that prints."""

    def file_done(self, count: int, total: int, result: Result) -> None:
        """In a batch."""

    def mutant_done(self, count: int, total: int) -> None:
        """It may be called from another thread."""
