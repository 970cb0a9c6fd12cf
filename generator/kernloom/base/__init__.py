"""What every layer uses: errors, settings, users' files, templates and the shell."""
