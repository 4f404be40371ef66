import json
from dataclasses import dataclass

import pytest
from matplotlib.figure import Figure

from specfast.cli import main


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def error(self):
        """The message of a failure, which must be one line and the only output."""
        assert self.status and not self.out
        (line,) = self.err.splitlines()
        assert line.startswith("specfast: error: ")
        return line


@pytest.fixture
def specfast(tmp_path, monkeypatch, capsys, recwarn):
    """Runs the command in an empty directory. With `recwarn`, warnings print instead of raising."""
    monkeypatch.chdir(tmp_path)
    # Constrained layout doubles the time of a test.
    monkeypatch.setattr(Figure, "get_layout_engine", lambda _: None)

    def run_command(*arguments):
        status = main([str(argument) for argument in arguments])
        return CommandResult(status, *capsys.readouterr())

    return run_command
