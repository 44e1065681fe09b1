"""The builders of ONNX's ops, by family."""
