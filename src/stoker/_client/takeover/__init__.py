"""Takes a data directory over from the stock client, and hands it back."""

from stoker._client.takeover.accounts import adopt_accounts
from stoker._client.takeover.handing_back import write_state
from stoker._client.takeover.lock import StockLock
from stoker._client.takeover.projects import project_markup
from stoker._client.takeover.taking import take_over

__all__ = ["StockLock", "adopt_accounts", "project_markup", "take_over", "write_state"]
