# Inference on graphs.
