"""Extracts the thermodynamic output of a LAMMPS log.

Each table follows a line about memory use and ends with "Loop time". It is rewritten as a table
with a `#! FIELDS` header, and every other line as an empty one, which preserves line numbers.
"""

import re
from collections.abc import Iterable, Iterator

_TABLE_MARKERS = ("Per MPI rank memory", "Memory usage per processor")
_SIGNATURE = re.compile(rf"^(?:LAMMPS \(\d|{'|'.join(_TABLE_MARKERS)})", re.MULTILINE)
_ROW = re.compile(r"\s*(?:- \[)?[-+]?\.?\d[-+.,\]\deE\s]*(?:(?:nan|inf)[-+.,\]\deE\s]*)*")
_YAML_SYNTAX = re.compile(r"^\s*(?:keywords:|- )|[\[\]',]")
_MULTILINE_STEP = re.compile(r"-+ Step\s+(\d+) -")
_MULTILINE_VALUE = re.compile(r"(\S+)\s+=\s+(\S+)")
_MINIMIZATION = re.compile(r"\s*(?:minimize\s|Setting up \S+ style minimization)")
_BIASING_FIX = re.compile(r"\s*fix\s+(\S+)\s+\S+\s+(smd|spring\S*|restrain|hyper/\S+)\s")
_TIME_UNITS = {"real": "fs", "metal": "ps", "si": "s", "cgs": "s", "electron": "fs"}
_TIME_UNITS |= {"micro": "us", "nano": "ns"}
# Thermo keywords that describe the progress of the job.
BOOKKEEPING_FIELDS = frozenset(
    ["Elapsed", "Elaplong", "Dt", "CPU", "T/CPU", "S/CPU", "CPULeft", "Part", "TimeoutLeft"]
)


def is_lammps_log(head: str) -> bool:
    return ("LAMMPS" in head or "emory" in head) and bool(_SIGNATURE.search(head))


def extract_thermo_tables(blocks: Iterable[str], key: str | int | None) -> Iterator[str]:
    """Rewrite `blocks`. `key` is the index of the only `run` command to keep, or None."""
    if isinstance(key, str) and not key.isdecimal():
        raise ValueError(f"key must be the index of a run command in a LAMMPS log, not {key!r}")
    converter = _LogConverter(None if key is None else int(key))
    for block in blocks:
        yield "\n".join(map(converter.convert_line, block.split("\n")))
    if not converter.has_output:
        requested = "" if key is None else f" for key={key}"
        raise ValueError(
            f"the LAMMPS log has no thermo output{requested}; it has {converter.run_count} runs"
        )


class _LogConverter:
    def __init__(self, selected_run: int | None) -> None:
        self.run_count = 0
        self.has_output = False
        self._selected_run = selected_run
        self._time_unit = ""
        self._biasing_fixes: dict[str, str] = {}
        self._is_minimization = self._is_in_table = False
        self._names: list[str] | None = None
        # The values of the current step, in thermo_style multi.
        self._record: dict[str, str] = {}

    def convert_line(self, line: str) -> str:
        if not self._is_in_table:
            self._read_command(line)
            return ""
        if self._names and _ROW.fullmatch(line):
            return _YAML_SYNTAX.sub(" ", line) if "[" in line else line
        step = _MULTILINE_STEP.match(line)
        if step or line.startswith(("Loop time", "ERROR", "LAMMPS (")):
            record, self._record = self._record, {"Step": step[1]} if step else {}
            self._is_in_table = bool(step)
            header = "" if self._names or not record else self._format_header(list(record)) + "\n"
            return header + " ".join(record.values())
        if self._record:
            self._record |= _MULTILINE_VALUE.findall(line)
        elif not self._names and re.match(r"(?!WARNING|colvars:|data:)\s*[A-Za-z]", line):
            return self._format_header(_YAML_SYNTAX.sub(" ", line).split())
        return ""

    def _read_command(self, line: str) -> None:
        if line.startswith(_TABLE_MARKERS):
            if not self._is_minimization:
                self._is_in_table = self._selected_run in (None, self.run_count)
                self.run_count += 1
            self._names, self._is_minimization = None, False
        elif _MINIMIZATION.match(line):
            self._is_minimization = True
        elif fix := _BIASING_FIX.match(line):
            self._biasing_fixes[fix[1]] = fix[2]
        else:
            match line.split()[:2]:
                case ["units", style]:
                    self._time_unit = _TIME_UNITS.get(style, "")
                case ["unfix", name]:
                    self._biasing_fixes.pop(name, None)

    def _format_header(self, names: list[str]) -> str:
        self._names, self.has_output = names, True
        time = f"Time({self._time_unit})" if self._time_unit else "Time"
        fields = " ".join(time if name == "Time" else name for name in names)
        return f"#! FIELDS {fields} #LAMMPS {' '.join(self._biasing_fixes.values())}"
