"""Models as a hidden part and an emission, and the E-steps that drive the kernels."""
