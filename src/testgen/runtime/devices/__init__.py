"""Finding and opening a device, real or fake, behind the `Backend` interface."""
