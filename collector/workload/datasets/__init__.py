"""Read dataset files into workloads."""
