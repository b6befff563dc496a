"""Where a project's database and files are: in its folder, unless the folder's `site.json` names other places."""

from stoker._model.errors import InputError
from stoker._store.blobs import Blobs
from stoker._store.database import Database
from stoker._store.folder import FolderBlobs
from stoker._store.layout import Layout
from stoker._store.migrating import migrate
from stoker._store.schema import PROJECT
from stoker._store.sqlite import Sqlite


class Site:
    def __init__(self, layout: Layout, database_url: str | None, files_url: str | None) -> None:
        self.layout = layout
        self.database_url = database_url
        self.files_url = files_url
        self.blobs: Blobs = FolderBlobs(layout.blobs)

    @classmethod
    def open(cls, layout: Layout, *, create: bool = False, db: str | None = None, files: str | None = None) -> "Site":
        """A server needs no lock: an open connection marks the project as in use."""
        if create:
            layout.create()
        elif not layout.database.is_file():
            raise InputError(f"No batch has been run in {layout.root}. Name the folder of its state with --dir.")
        with Sqlite(layout.database, create=create) as database:
            migrate(database, PROJECT)
        return cls(layout, db, files)

    def connect(self) -> Database:
        """Close it, or use it in a `with`."""
        return Sqlite(self.layout.database)
