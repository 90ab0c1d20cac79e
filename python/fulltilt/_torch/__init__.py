"""Training PyTorch modules. Unlike the rest of the package, these files import torch."""
