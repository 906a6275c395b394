"""Optional outputs: value at risk, shortage probability, and demand over a lead time."""
