"""Large graphs on x86-64, as compiled kernels."""
