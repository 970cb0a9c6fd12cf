"""Builds test images and runs them on boards or in QEMU, and measures the size of firmware."""
