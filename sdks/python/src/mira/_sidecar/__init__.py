"""Runs a study through the `mira` program, which implements the endpoint, recordings, judges and programs."""
