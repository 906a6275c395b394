"""The pretrained residual network: its inputs, compiled inference, torch definition and training."""
