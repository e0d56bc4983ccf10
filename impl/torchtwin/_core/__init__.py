"""The small types and the global state that every other module builds on."""
