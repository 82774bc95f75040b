"""Put a trained model to work: export it to ONNX, and diagnose recordings with it."""

import os

# ONNX Runtime's official builds send telemetry unless this is set before it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
