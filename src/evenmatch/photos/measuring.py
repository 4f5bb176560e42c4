"""All the measures of one photo."""

import numpy as np

from evenmatch.photos.detection import Face
from evenmatch.photos.geometry import coarse_yaw, measure_geometry, misfit
from evenmatch.photos.mesh import MeshNetwork, Segmenter
from evenmatch.photos.photometry import background_gradient, blockiness, measure_face
from evenmatch.quality.assessor import Assessor

# On a profile the mesh still gives points, but they are nonsense. Any of three signs shows that.
_SURE, _MOST_MISFIT, _MOST_YAW = 3, 0.15, 75
_SURELY_TURNED = 45


class Measurer:
    """An assessor with its networks loaded, for one thread."""

    def __init__(self, assessor: Assessor) -> None:
        self._mesh = MeshNetwork(assessor.mesh)
        self._segmenter = assessor.segmenter and Segmenter(assessor.segmenter)

    def __call__(self, photo: np.ndarray, face: Face) -> dict[str, float]:
        """Return the measures that could be taken."""
        height, width = photo.shape[:2]
        measures = {"second_face": face.rival, "blockiness": blockiness(photo, face)}
        if self._segmenter:
            measures["background_gradient"] = background_gradient(photo, self._segmenter)
        mesh = self._mesh.fit(photo, face)
        yaw = coarse_yaw(face)
        is_fitted = mesh.presence > _SURE and misfit(mesh, face) < _MOST_MISFIT and yaw < _MOST_YAW
        measures |= measure_face(mesh, width, height, is_fitted=is_fitted)
        if yaw < _MOST_YAW and self._mesh.is_upside_down(mesh):
            measures["roll"] = 180
        elif is_fitted:
            measures |= measure_geometry(mesh, width, height)
        elif yaw > _SURELY_TURNED:
            measures["yaw"] = min(yaw, 90)
        return {name: float(value) for name, value in measures.items()}
