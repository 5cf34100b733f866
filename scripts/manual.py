"""Prints the man page of the taskbag that is given, from that program's own help."""

import re
import subprocess
import sys


def output_of(*command: str) -> str:
    return subprocess.check_output(command, text=True).strip()


def escaped(text: str) -> str:
    """One line that roff prints as it is, with the ASCII signs that a shell needs."""
    signs = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha"}
    return r"\&" + text.translate({ord(sign): name for sign, name in signs.items()})


def examples(block: str) -> list[str]:
    return [line for example in block.splitlines()[1:] for line in (".IP $ 2", escaped(example.strip()))]


def options(block: str) -> list[str]:
    """Help puts a description on the next line where the option is long."""
    entries = re.findall(r"^  (\S.*?)\s{2,}(.*)$", block, re.MULTILINE)
    return [line for name, text in entries for line in (".TP", f".B {escaped(name)}", escaped(text))]


def command_section(name: str, text: str) -> list[str]:
    summary, _, rest = text.partition("\nUsage: ")
    usage, *blocks = rest.split("\n\n")
    lines = [f".SS {name}", f".B {escaped(usage)}"]
    for paragraph in summary.splitlines():
        lines += [".PP", escaped(paragraph.removesuffix(".") + ".")]
    for block in blocks:
        lines += examples(block) if block.startswith("Examples:") else options(block)
    return lines


def manual(program: str) -> list[str]:
    purpose, usage, commands, uses, exits = output_of(program, "--help").split("\n\n")
    lines = [f'.TH TASKBAG 1 "" "{output_of(program, "--version")}"', ".nh", ".ad l"]
    lines += [".SH NAME", purpose.replace(" ", r" \- ", 1).removesuffix(".")]
    lines += [".SH SYNOPSIS", escaped(usage.removeprefix("Usage: "))]
    lines += [".SH DESCRIPTION", *options(commands)]
    lines += [".SH EXIT STATUS", escaped(exits.removeprefix("Exit status: "))]
    lines += [".SH EXAMPLES", *examples(uses), ".SH COMMANDS"]
    for name in re.findall(r"^  (\S+)", commands, re.MULTILINE):
        lines += command_section(name, output_of(program, name, "--help"))
    return [*lines, ".SH SEE ALSO", "The guides in share/doc/taskbag, under the same prefix as the program."]


if __name__ == "__main__":
    print("\n".join(manual(sys.argv[1])))
