"""This is the boundary to a batch system: the protocol, its records and transports. No Django."""
