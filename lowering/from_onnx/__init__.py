"""Imports ONNX models as `ccuo` graphs."""

from .model import OnnxModel

__all__ = ["OnnxModel"]
