"""What each ONNX operator becomes, by family. Every module here is loaded."""
