"""Classification-By-Components (Saralajew et al., NeurIPS 2019) as plain PyTorch layers."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
