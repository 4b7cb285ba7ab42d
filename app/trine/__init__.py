"""Trine serves neural models for text, graphs and images from ONNX Runtime."""

import os

# ONNX Runtime reads this once, when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
