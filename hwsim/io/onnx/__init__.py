"""Neural nets from ONNX files."""
