import pytest

from stoker._settings import read_app_config, read_app_info, read_cc_config, read_prefs


@pytest.fixture
def written(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.fixture
def options(written):
    """Reads a cc_config.xml whose options start on line 2."""
    return lambda text: read_cc_config(
        written("cc_config.xml", f"<cc_config><options>\n{text}\n</options></cc_config>")
    )


@pytest.fixture
def app_config(written):
    return lambda text: read_app_config(written("app_config.xml", f"<app_config>\n{text}\n</app_config>"))


@pytest.fixture
def app_info(written):
    return lambda text: read_app_info(written("app_info.xml", f"<app_info>\n{text}\n</app_info>"))


@pytest.fixture
def prefs(written, tmp_path):
    def read(served=None, override=None, venue=""):
        for name, text in (("global_prefs.xml", served), ("global_prefs_override.xml", override)):
            if text is not None:
                written(name, f"<global_preferences>\n{text}\n</global_preferences>")
        return read_prefs(tmp_path, venue)

    return read
