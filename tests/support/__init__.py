"""Helpers and independent models that several test files share."""
