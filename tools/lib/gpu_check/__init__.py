"""Holds leakd against CUDA, NVML and PyTorch on a GPU. It runs from the bundle that tools/gpu-check builds."""
