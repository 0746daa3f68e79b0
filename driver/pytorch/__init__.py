"""Tegula inside PyTorch: its operators, and the back end of `torch.compile`."""
