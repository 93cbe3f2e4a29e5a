"""How results show in a notebook."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from bufferize.steering.selections import PlanEntry

MOST_ROWS, MOST_CHARACTERS = 200, 20_000


def escape(text: str) -> str:
    import html  # Most runs need none of its tables.

    return html.escape(text)


def html_table(records: Iterable[Mapping[str, object]]) -> str:
    def row(cells: Iterable[object], tag: str) -> str:
        texts = (f"{cell:,}" if type(cell) is int else str(cell) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"

    shown: Sequence[Mapping[str, object]] = list(islice(records, MOST_ROWS + 1))
    rows = [*(row(record, "th") for record in shown[:1]), *(row(record.values(), "td") for record in shown[:MOST_ROWS])]
    return f"<table>{''.join(rows)}</table>" + "<p>More rows are not shown.</p>" * (len(shown) > MOST_ROWS)


def html_listing(title: str, text: str) -> str:
    shown = escape(text[:MOST_CHARACTERS]) + "…" * (len(text) > MOST_CHARACTERS)
    return f"<details><summary>{escape(title)}</summary><pre>{shown}</pre></details>"


class Decisions(dict[str, PlanEntry]):
    """A plan: the option of each decision, by its identifier."""

    layout: dict[str, Any]  # As a saved plan has it.

    def to_records(self) -> list[dict[str, object]]:
        return [{"decision": key, "option": one.option, "rules": ", ".join(one.rules)} for key, one in self.items()]

    def __repr__(self) -> str:
        return f"<plan of {len(self):,} decisions>"

    def _repr_pretty_(self, printer: object, _cycle: bool) -> None:
        printer.text(repr(self))  # type: ignore[attr-defined]

    def _repr_html_(self) -> str:
        return html_table(self.to_records())
