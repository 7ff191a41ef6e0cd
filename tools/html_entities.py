"""Writes the names of HTML's character references, which the HTML standard has frozen, as a C table."""

import textwrap
from html.entities import html5
from pathlib import Path

TABLE = Path(__file__).resolve().parents[1] / "src" / "models" / "t5" / "html_entities.def"
HEADER = "/* The HTML standard's named character references, sorted by name. Written by tools/html_entities.py. */\n"


def main() -> None:
    rows = (f'{{"{name}",{{{",".join(str(ord(c)) for c in text)}}}}},' for name, text in sorted(html5.items()))
    TABLE.write_text(HEADER + textwrap.fill(" ".join(rows), 120) + "\n")


if __name__ == "__main__":
    main()
