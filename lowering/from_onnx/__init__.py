"""Imports ONNX models as `ccuo` graphs with static shapes."""

from .model import OnnxModel

__all__ = ["OnnxModel"]
