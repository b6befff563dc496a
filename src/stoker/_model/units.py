"""Units that several packages share."""

DAY_S = 86400
