"""Online statistics of a series' forecast errors, and tests on a window of its values."""
