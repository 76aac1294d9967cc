"""The input layer: decoding, sources of labelled images, checks and splits. It needs no torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
