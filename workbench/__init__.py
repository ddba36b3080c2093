"""From a file of demonstrations to the training settings that work best.

Names are imported on first use, so that looking at data or results never waits for torch. `__init__.pyi` lists them.
"""

import lazy_loader

from workbench.runs import package

__version__ = package.VERSION
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
