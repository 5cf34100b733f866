"""The manual's pages, as code blocks, links and anchors.

A block is run according to its language: `sh` line by line, and `console` with the output that it shows. Comments,
which readers do not see, say the rest:

    <!-- file: NAME -->         The next block is this file, which an example must use.
    <!-- not run: REASON -->    The next block is left out.
    <!-- test: COMMAND -->      Run here, as a step that the prose describes or to check the example above.
"""
import re
import textwrap
from dataclasses import dataclass

from harness import ROOT

PIECE = re.compile(r"""
    ^<!--\ test:\ (?P<hidden>.*?)\ -->$
  | (?:^<!--\ (?P<mark>file|not\ run):\ (?P<detail>[^\n]*)\ -->\n+)?
    (?:^\ *```(?P<language>\w*)\n(?P<fenced>.*?)^\ *```$ | (?<=\n\n)(?P<indented>(?:\ {4}[^\n]*\n)+))
""", re.VERBOSE | re.MULTILINE | re.DOTALL)


@dataclass
class Block:
    place: str
    language: str
    text: str
    file: str | None
    is_left_out: bool

    @property
    def is_shell(self):
        return self.language in ("sh", "console") and not self.file

    def commands(self):
        """Each with the lines that are shown as its output."""
        commands = []
        for line in filter(None, self.text.replace("\\\n", "").splitlines()):
            if self.language == "console" and not line.startswith("$ "):
                commands[-1][1].append(line)
            elif not line.startswith("#"):
                commands.append((line.removeprefix("$ "), []))
        return commands


class Page:
    def __init__(self, path):
        self.path = path
        self.name = str(path.relative_to(ROOT))
        self.text = path.read_text()
        self.prose = PIECE.sub("", self.text)
        self.blocks = [self._block(piece) for piece in PIECE.finditer(self.text)]

    def _block(self, piece):
        line = self.text.count("\n", 0, piece.start()) + 1
        return Block(place=f"{self.name}:{line}",
                     language="sh" if piece["language"] is None else piece["language"],
                     text=textwrap.dedent(piece["hidden"] or piece["fenced"] or piece["indented"]),
                     file=piece["detail"] if piece["mark"] == "file" else None,
                     is_left_out=piece["mark"] == "not run")

    @property
    def commands(self):
        return [command for block in self.blocks if block.is_shell for command, _ in block.commands()]

    @property
    def code_spans(self):
        return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", self.prose)]

    @property
    def links(self):
        """The relative ones, each as a path and an anchor."""
        targets = re.findall(r"\]\(([^):]+)\)", re.sub(r"`[^`]+`", "", self.prose))
        parts = (target.partition("#") for target in targets)
        return [((self.path.parent / path).resolve() if path else self.path, anchor) for path, _, anchor in parts]

    @property
    def anchors(self):
        """As GitHub makes them."""
        headings = re.findall(r"^#+ (.*)", self.prose, re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


MANUAL = [Page(path) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]]
EXAMPLES = [Page(path) for path in sorted(ROOT.glob("examples/*/README.md"))]
