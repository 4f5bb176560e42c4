"""Measures of shape: pose, eyes, mouth, resolution and framing."""

import math

import numpy as np

from evenmatch.photos.detection import Face
from evenmatch.photos.mesh import Mesh
from evenmatch.photos.warping import back_through, magnification, through

# Indices into the mesh. Of each pair of features, the one on the image's left comes first.
EYE_CORNERS = [[33, 133], [362, 263]]
MOUTH_CORNERS = [61, 291]
_UPPER_LIDS, _LOWER_LIDS = [[160, 159, 158], [385, 386, 387]], [[144, 145, 153], [380, 374, 373]]
_UPPER_LIP, _LOWER_LIP = [82, 13, 312], [87, 14, 317]
_LEFT_SIDE, _RIGHT_SIDE = [33, 127, 234, 93], [263, 356, 454, 323]
_FOREHEAD, _CHIN, _NOSE, _NOSE_BASE = 10, 152, 1, 2


def coarse_yaw(face: Face) -> float:
    """Degrees of yaw from the detector's five points, by how far the nose is off the midline."""
    eyes, nose, mouth = face.points[:2], face.points[2], face.points[3:]
    down = mouth.mean(axis=0) - eyes.mean(axis=0)
    across = np.array([down[1], -down[0]]) / np.hypot(*down)
    offset = (nose - (eyes.mean(axis=0) + mouth.mean(axis=0)) / 2) @ across
    return math.degrees(math.atan2(abs(offset), 0.5 * ((eyes[1] - eyes[0]) @ across)))


def misfit(mesh: Mesh, face: Face) -> float:
    """How far the mesh's eyes, nose and mouth are from the detector's, over the face's size."""
    points = mesh.points[:, :2]
    own = np.vstack([points[EYE_CORNERS].mean(axis=1), points[[_NOSE, *MOUTH_CORNERS]]])
    distance = np.hypot(*(own - through(mesh.view, face.points)).T).mean()
    return float(distance / magnification(mesh.view) / math.sqrt(face.area))


def measure_geometry(mesh: Mesh, width: int, height: int) -> dict[str, float]:
    points = mesh.points
    flat = back_through(mesh.view, points[:, :2])
    eyes = flat[EYE_CORNERS].mean(axis=1)
    between = eyes.mean(axis=0)
    ied, t = math.dist(*eyes), math.dist(between, flat[_CHIN])

    across = (points[_RIGHT_SIDE] - points[_LEFT_SIDE]).sum(axis=0)
    across /= np.linalg.norm(across)
    down = points[_CHIN] - points[_FOREHEAD]
    down -= (down @ across) * across
    yaw = math.atan2(abs(across[2]), across[0])
    pitch = math.atan2(down @ np.cross(across, [0, 1, 0]), math.hypot(*down[:2]))
    # Width alone would take some cohorts' neutral mouths for smiles.
    drop = (points[MOUTH_CORNERS].mean(axis=0) - points[_NOSE_BASE]) @ down / np.linalg.norm(down)
    smile = math.dist(*points[MOUTH_CORNERS]) - drop

    def gaps(upper: list, lower: list) -> np.ndarray:
        return np.linalg.norm(flat[upper] - flat[lower], axis=-1).max(axis=-1)

    return {
        "yaw": math.degrees(yaw),
        "pitch": abs(math.degrees(pitch)),
        "roll": abs(math.degrees(math.atan2(*(eyes[1] - eyes[0])[::-1]))),
        "eyes_open": gaps(_UPPER_LIDS, _LOWER_LIDS).min() / t,
        "mouth_open": gaps(_UPPER_LIP, _LOWER_LIP) / t,
        "smile": smile / math.dist(*points[EYE_CORNERS].mean(axis=1)),
        "inter_eye_distance": ied / max(math.cos(yaw), 0.5),
        "head_size": t / height,
        "left_margin": eyes[:, 0].max() / ied,
        "right_margin": (width - eyes[:, 0].min()) / ied,
        "top_margin": between[1] / t,
        "bottom_margin": (height - between[1]) / t,
    }
