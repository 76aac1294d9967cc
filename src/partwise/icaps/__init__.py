"""iCaps (Jung, Lee, Yi and Yoon, ECCV 2020) as plain PyTorch layers and losses."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
