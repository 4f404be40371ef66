"""The `@` directives of Grace files: GROMACS's .xvg and cpptraj's .agr."""

import re
from collections import Counter
from collections.abc import Iterable

_LABEL = re.compile(
    r'@\s*(?:(title|[xy]axis)(?:\s+label)?|s(\d+)\s+legend|legend\s+string\s+(\d+))\s+"(.*)"',
    re.IGNORECASE,
)
_GRAPH = re.compile(r"@\s*(?:with\s+g(\d+)|target\s+g(\d+)\.s(\d+))", re.IGNORECASE)
_ERROR_BARS = re.compile(r"@\s*type\s+xyd", re.IGNORECASE)
# The letter m in the Symbol font, in the syntax of Grace and of xmgr.
_MICRO_SIGN = re.compile(r"\\xm\\f\{\}|\\8m\\4|\\f\{Symbol\}m\\f\{\}")
_TYPESETTING_CODE = re.compile(r"\\(?:[a-zA-Z]\{[^}]{0,40}\}|[sSNx0-9+-])")


class GraceLabels:
    """The labels that the directives read so far assign to graphs and sets."""

    def __init__(self) -> None:
        self.title = self.x_label = ""
        self.has_graphs = self.has_error_bars = False
        # By (graph, set).
        self.legends: dict[tuple[int, int], str] = {}
        self._y_labels: dict[int, str] = {}
        self._graph = 0
        self._set_indices: Counter[int] = Counter()

    @property
    def y_label(self) -> str:
        return self._y_labels.get(self._graph, "")

    def read_directives(self, lines: Iterable[str]) -> None:
        for line in lines:
            if graph := _GRAPH.match(line):
                self.has_graphs, self._graph = True, int(graph[1] or graph[2])
                if graph[3]:
                    self._set_indices[self._graph] = int(graph[3])
            elif label := _LABEL.match(line):
                text = _TYPESETTING_CODE.sub("", _MICRO_SIGN.sub("µ", label[4])).strip()
                match (label[1] or "").lower():
                    case "title":
                        self.title = self.title or text
                    case "xaxis":
                        self.x_label = text or self.x_label
                    case "yaxis":
                        self._y_labels[self._graph] = text
                    case _:
                        self.legends[self._graph, int(label[2] or label[3])] = text
            elif _ERROR_BARS.match(line):
                self.has_error_bars = True

    def start_set(self) -> str:
        """Advance to the next set of the current graph, and return its name."""
        index = self._set_indices[self._graph]
        self._set_indices[self._graph] += 1
        return self.legends.get((self._graph, index)) or self.y_label


def is_set_boundary(line: str) -> bool:
    return line.lstrip().startswith("&") or bool(_GRAPH.match(line))
