"""Imported as each Python process of a layer starts; runs the layer's start-up modules once."""

import os
import sys

for _name in filter(None, os.environ.get("NOX_LAYERS_STARTUP", "").split(",")):
    __import__(_name)
    sys.modules[_name].start()
