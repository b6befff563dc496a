"""Brings a database to the newest format in one transaction. A newer or foreign one is refused and left as it is."""

from stoker._model.errors import StateError
from stoker._store.database import Database
from stoker._store.schema import Schema


def migrate(db: Database, schema: Schema) -> None:
    if version_of(db, schema) == len(schema.steps):
        return
    with db.transaction():
        db.lock("format")
        for step in schema.steps[version_of(db, schema) :]:  # read again: another process may have been quicker
            for statement in step:
                db.execute(statement)
        db.write_format(schema.application_id, len(schema.steps))


def version_of(db: Database, schema: Schema) -> int:
    """Zero for an empty database."""
    tables = db.tables()  # first, since the format arrives in the same commit as the first table
    application, version = db.read_format()
    if application != schema.application_id and (tables or application):
        raise StateError(f"{db.name} is not a stoker {schema.noun}. Choose another --dir, or an empty database.")
    if version > (newest := len(schema.steps)):
        raise StateError(f"{db.name} has format {version}, and this stoker reads up to {newest}. Upgrade stoker.")
    return version
