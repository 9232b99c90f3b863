"""icltune's Python API. The stub beside this file lists the names; each loads on first use, so importing is free."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
