"""Block ciphers on a GPU: one word for each bit, and 32 blocks to a thread. Nothing here needs the emulator."""
