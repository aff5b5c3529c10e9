from nox_layers.steps import Step

STEP = Step()
