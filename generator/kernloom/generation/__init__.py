"""Turns a user's request into a generated folder."""
