import nox_layers

nox_layers.register()
