"""What takes the flash and the RAM of any firmware."""
