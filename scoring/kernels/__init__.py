"""The arithmetic. `cpu` and `tensor` implement `interface.Kernels`, for numpy arrays and tensors.

They take clips of (clips, frames, 2, 128, 128), and give a value for each clip and frame.
"""
