"""Translators in 8 bits on x86-64, as compiled kernels."""
