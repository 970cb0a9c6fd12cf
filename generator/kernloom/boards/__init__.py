"""Boards: their descriptions, their flash timing, and the test images that run on them."""
