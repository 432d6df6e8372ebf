"""The `callprint` command."""

from typing import Any

import click

from ...models.errors import CallprintError
from .administration import audit, backup, keys, restore, tokens
from .calibrate import calibrate
from .call import call
from .common import printable
from .demo import demo
from .enroll import enroll
from .evaluate import evaluate
from .models import models
from .serve import serve
from .speakers import speakers
from .train import train
from .verify import verify


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (CallprintError, OSError) as error:
            click.echo(f"Error: {printable(error)}", err=True)
            ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="callprint")
def main() -> None:
    """Verify callers by voice while they are still talking."""


main.add_command(call)
main.add_command(serve)
main.add_command(verify)
main.add_command(demo)
main.add_command(models)
main.add_command(enroll)
main.add_command(speakers)
main.add_command(evaluate)
main.add_command(calibrate)
main.add_command(train)
main.add_command(tokens)
main.add_command(keys)
main.add_command(backup)
main.add_command(restore)
main.add_command(audit)
