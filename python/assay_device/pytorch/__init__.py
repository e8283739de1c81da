"""PyTorch on the emulated device. Its wheels hold no PTX, so its own operators run on the host."""
