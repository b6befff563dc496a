"""The log of `stoker server`, on standard output. `--json` keeps the fields that it has always had."""

import json
import logging
import time

import click

from stoker._cli.common import say
from stoker._cli.json_log import json_line


class Log(logging.Handler):
    def __init__(self, as_json: bool, log_format: str) -> None:
        super().__init__()
        self.is_text = not as_json and log_format == "text"
        self._as_json = as_json

    def install(self) -> logging.Logger:
        logging.getLogger().addHandler(self)  # so that a library's warning does not break the format
        logger = logging.getLogger("stoker")
        logger.setLevel(logging.INFO)
        return logger

    def emit(self, record: logging.LogRecord) -> None:
        text, level, facts = self.format(record), record.levelname.lower(), getattr(record, "facts", {})
        try:
            if self.is_text:
                when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record.created))
                say(f"{when} {'' if level == 'info' else f'{level.title()}: '}" + text.replace("\n", "\n    "))
            elif self._as_json:
                click.echo(json.dumps({"time": record.created, "level": level, "text": text} | facts))
            else:
                click.echo(
                    json_line(record.created, level, "server", record.getMessage(), traceback=record.exc_text, **facts)
                )
        except OSError:  # a closed pipe or a full disk must not fail a volunteer's request
            pass
