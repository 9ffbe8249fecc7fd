"""What is seen of one call on any device: its allocations, its launches, and where its data goes."""
