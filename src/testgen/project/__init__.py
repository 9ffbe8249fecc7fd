"""The user's project: options and settings, its files and their tests, staleness, and a batch's processes."""
