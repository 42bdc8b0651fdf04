"""Models as ONNX and as JSON."""
