"""Holds assembled kernels to their specs and to the rules of `verify`. It trusts no pass of the compiler."""
