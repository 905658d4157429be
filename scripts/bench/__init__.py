"""Measures Godwit beside other schedulers. docs/peers.md gives the method."""
