"""Turns the TOML schema into C structs and tables, the Python client and the reference."""
