"""The GUI RPC, by which boinccmd, BOINC Manager, boinctui and other tools watch and steer the client."""

from stoker._client.rpc.server import serving
from stoker._client.rpc.session import Parts

__all__ = ["Parts", "serving"]
