"""Validates user objects and converts them to sources, metrics and group indices."""
