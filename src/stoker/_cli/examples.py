"""Commands whose help ends with examples."""

import click


class Command(click.Command):
    """Its epilog is a list of examples, shown as written."""

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        lines = (self.epilog or "").splitlines()
        with formatter.section("Examples" if len(lines) > 1 else "Example"):
            formatter.write("".join(f"  {line}\n" for line in lines))


class Group(click.Group, Command):
    command_class = Command
