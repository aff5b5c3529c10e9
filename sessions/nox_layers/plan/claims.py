"""What each layer claims, as one layer's pytest needs to know it."""

import os

from nox_layers.config.discovery import MANUAL
from nox_layers.config.model import Layer, Project
from nox_layers.protocol import Claim


def claims_for(project: Project, running: Layer) -> list[Claim]:
    claims = [_claim(layer, running) for layer in project.layers.values() if layer.runs_pytest]
    # Discovery misses a marker that is applied indirectly, and a paid test must still not run by accident.
    for claim in claims:
        if claim.manual and claim.layer in MANUAL:
            claim.marker = claim.marker or claim.layer
    known = {claim.marker for claim in claims} | {claim.layer for claim in claims}
    return claims + [Claim(name, marker=name, manual=True) for name in MANUAL if name not in known]


def _claim(layer: Layer, running: Layer) -> Claim:
    keys, same_suite = layer.keys, layer.folder == running.folder
    overlap = layer.folder.is_relative_to(running.folder) or running.folder.is_relative_to(layer.folder)
    # pytest's paths start at its working folder, which has no links in it.
    folder = layer.folder.resolve()
    paths = [os.path.normpath(folder / path) for path in keys.paths]
    if layer.catch_all and not same_suite and layer.folder.is_relative_to(running.folder):
        paths.append(str(folder))
    return Claim(
        layer.name,
        paths=paths if same_suite or not running.folder.is_relative_to(layer.folder) else [],
        marker=keys.marker if same_suite or (layer.manual and overlap) else None,
        exclude=[os.path.normpath(folder / path) for path in keys.exclude],
        manual=layer.manual,
        catch_all=layer.catch_all and same_suite,
        packages=repr(
            [layer.folder, layer.kinds, keys.dependency_groups, keys.extras, keys.requirements, keys.packages]
        ),
    )
