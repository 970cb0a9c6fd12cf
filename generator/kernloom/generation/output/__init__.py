"""The generated folder: its files, its manifest, and how it reaches the disk."""
