"""Turn a folder of labelled images into a classifier that shows its reasons."""

import lazy_loader

__version__ = "0.2.0"

# Importing torch takes seconds, so each name in __init__.pyi is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("sklearn")  # A star import would hide scikit-learn itself.
