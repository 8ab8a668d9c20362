"""Writes docs/options.md from the options' declarations: `python3 dev.py options`."""

import re
from pathlib import Path

import click

from wheelsmith.cli.parameters import group_of, parameters_of
from wheelsmith.options.commands import COMMANDS, GROUPS

PAGE = Path(__file__).resolve().parent.parent / "docs" / "options.md"
_OPENING = """\
# Options

<!-- Made by `python3 dev.py options`. To change a line, edit its option in wheelsmith/options/commands.py. -->

[Command line](cli.md) says what each command does, and has the rules behind the options. An option with `...` may be
repeated. *Writers* are `bundle`, `shrink`, `retag` and `edit`. An option that changes what a command does, rather than
how it prints, is also a [configuration](configuration.md) key and a [Python](api.md) keyword.
"""
_NAMED_SETS = {tuple(COMMANDS): "all", ("bundle", "shrink", "retag", "edit"): "writers"}


def _usage(option):
    flags = ", ".join(f"`{flag}`" for flag in option.opts)
    value = f" `{option.metavar}{'...' * option.multiple}`" if option.metavar else ""
    return (flags + value).replace("|", "\\|")


def page():
    groups = {title: {} for title in GROUPS}
    for command in COMMANDS:
        for option in parameters_of(command):
            if isinstance(option, click.Option) and not option.hidden:
                meaning = re.sub(r"[*|<]", r"\\\g<0>", option.help)
                groups[group_of(command, option)].setdefault((_usage(option), meaning), []).append(command)
    lines = [_OPENING]
    for title, rows in groups.items():
        lines += [f"## {title}", "", "| Option | Commands | Meaning |", "|---|---|---|"]
        for (usage, meaning), commands in rows.items():
            lines.append(f"| {usage} | {_NAMED_SETS.get(tuple(commands), ', '.join(commands))} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
