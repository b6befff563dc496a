from tests.run.conftest import gpus
from tests.server.conftest import no_proxy, start_server

__all__ = ["gpus", "no_proxy", "start_server"]
