"""Put a trained model to work: export it to ONNX, and diagnose recordings with it."""
