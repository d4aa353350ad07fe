"""ONNX models as entries. A model is a stranger's program, so only a confined child opens it.

`child`, `graph` and `confinement` run in that child. Only they may import onnxruntime.
"""
