"""What a benchmark reports, and the table that shows it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """A measurement. Its bounds apply to its ratio to the peer's value or, with no peer, to the value itself."""

    name: str
    value: float
    unit: str
    peer: str = ""
    peer_value: float | None = None
    at_least: float | None = None
    at_most: float | None = None

    @property
    def judged(self) -> float:
        return self.value if self.peer_value is None else self.value / self.peer_value

    @property
    def missed(self) -> bool:
        too_low = self.at_least is not None and self.judged < self.at_least
        too_high = self.at_most is not None and self.judged > self.at_most
        return too_low or too_high


def amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def row(figure: Figure) -> list[str]:
    if figure.peer_value is None:
        beside, target_unit = ["", "", ""], f" {figure.unit}"
    else:
        beside, target_unit = [figure.peer, amount(figure.peer_value, figure.unit), f"{figure.judged:.2f}x"], "x"
    bounds = {">=": figure.at_least, "<=": figure.at_most}
    target = ", ".join(f"{sign} {bound:g}{target_unit}" for sign, bound in bounds.items() if bound is not None)
    verdict = "MISSED" if figure.missed else "met"
    return [figure.name, amount(figure.value, figure.unit), *beside, target, verdict if target else ""]


def aligned(rows: list[list[str]]) -> str:
    """Markdown, aligned for a terminal, and without the columns that are empty."""
    columns = []
    for heading, *cells in zip(*rows):
        if any(cells):
            width = max(map(len, [heading, *cells]))
            columns.append([cell.ljust(width) for cell in [heading, "-" * width, *cells]])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in zip(*columns))


def table(figures: list[Figure]) -> str:
    return aligned([["Figure", "taskbag", "Beside", "Its figure", "Ratio", "Target", "Verdict"], *map(row, figures)])
