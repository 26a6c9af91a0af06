"""All PyTorch code: architectures and one training loop. Only training imports it."""
