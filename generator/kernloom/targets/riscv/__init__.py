"""RV32I, alone or with Zbb or Zbkb."""
