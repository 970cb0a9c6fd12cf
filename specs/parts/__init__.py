"""What several specs share. A user's spec can import these too."""
