"""Finding the faces in a photo with YuNet, and picking the subject among them."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from evenmatch.errors import blaming
from evenmatch.matchers.loading import Locator
from evenmatch.matchers.runtime import open_session
from evenmatch.photos.warping import back_through, magnification, square_view, warp

_STRIDES = (8, 16, 32)
_OUTPUTS = [f"{kind}_{stride}" for stride in _STRIDES for kind in ("cls", "obj", "bbox", "kps")]
_OVERLAP = 0.3
# YuNet suits faces of 10 to 300 pixels that have room around them, so photos are shrunk to these.
_PORTRAIT, _SCENE, _CLOSE_UP = 320, 1280, 256
_LEAST_SEEN = 64  # a face that was shrunk to fewer pixels has coarse points
_TIGHT = 0.8  # a face that spans more of the photo's width or height lacks room
# YuNet also finds faces that lie on their side or head, with nonsense for points. It is then at
# most 0.907 sure, and surer by 0.02 or more of the same face upright.
_SURELY_UPRIGHT, _SURE, _SURER = 0.915, 0.85, 0.015
_TURNS = cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE
_DISTANT = 0.1  # a face that spans less of the photo may show only in the wide view


@dataclass(frozen=True, eq=False)
class Face:
    centre: np.ndarray
    extent: np.ndarray  # the box's width and height
    points: np.ndarray  # eyes, nose tip and mouth corners, from the image's left
    confidence: float
    rival: float = 0.0  # the area of the largest other face, over this one's

    @property
    def area(self) -> float:
        return float(self.extent.prod())


class FaceFinder:
    """Tried once on loading, so that a wrong file is an InputError. Threads may share it."""

    def __init__(self, locator: Locator) -> None:
        self._settings = locator.settings
        with blaming(f"{locator.weights.path} cannot be used as a YuNet detector"):
            self._session = open_session(locator.weights, any_size=True)
            self._input = self._session.get_inputs()[0].name
            if not {output.name for output in self._session.get_outputs()}.issuperset(_OUTPUTS):
                raise ValueError("its outputs are not those of the 2023mar release.")
            self._detect(np.zeros((64, 64, 3), np.uint8), np.eye(2, 3), 64, 64)

    def find_upright(self, photo: np.ndarray) -> tuple[np.ndarray, Face | None, int]:
        """The photo with its subject upright, the subject, and how many quarter turns that took."""
        face = self.find_subject(photo)
        best, bar = (photo, face, 0), max(face.confidence + _SURER, _SURE) if face else _SURE
        is_portrait = bool(face and face.extent.max() > _DISTANT * max(photo.shape))
        for turns, code in enumerate(_TURNS, 1):
            if best[1] and best[1].confidence >= _SURELY_UPRIGHT:
                break
            turned = cv2.rotate(photo, code)
            face = self.find_subject(turned, is_portrait=is_portrait)
            if face and face.confidence > bar:
                best, bar = (turned, face, turns), face.confidence
        return best

    def find_subject(self, photo: np.ndarray, *, is_portrait: bool = False) -> Face | None:
        """Search the photo as a portrait, then as a tight crop, then as a wide scene."""
        subject = self._search(photo, _PORTRAIT)
        if subject is None or (subject.extent > _TIGHT * np.array(photo.shape[1::-1])).any():
            subject = self._search(photo, _PORTRAIT, border=0.25) or subject
        if subject is None and max(photo.shape) > _PORTRAIT and not is_portrait:
            subject = self._search(photo, _SCENE)
        return subject

    def _search(self, photo: np.ndarray, side: int, *, border: float = 0) -> Face | None:
        frame = np.array(photo.shape[1::-1])
        scale = min(1.0, side / (frame.max() * (1 + 2 * border)))
        pad = round(frame.max() * border * scale)
        view = np.array([[scale, 0, pad], [0, scale, pad]])
        if not (faces := self._detect(photo, view, *(frame * scale + 2 * pad))):
            return None
        subject = max(faces, key=lambda face: self._prominence(face, frame))
        rival = max((face.area for face in faces if face is not subject), default=0) / subject.area
        if scale < 1 and subject.extent.max() * scale < _LEAST_SEEN:
            subject = self._close_up(photo, subject)
        return replace(subject, rival=rival)

    def _prominence(self, face: Face, frame: np.ndarray) -> float:
        off_centre = float(np.hypot(*((face.centre - frame / 2) / frame)))
        match self._settings.face:
            case "largest":
                return face.area
            case "central":
                return -off_centre
            case "large_and_central":  # a face a quarter of the frame away needs twice the width
                return math.sqrt(face.area) * 0.5 ** (off_centre / 0.25)

    def _close_up(self, photo: np.ndarray, face: Face) -> Face:
        """Look again, with the face at the size that YuNet sees best."""
        view = square_view(face.centre, 1.6 * face.extent.max(), _CLOSE_UP)
        again = self._detect(photo, view, _CLOSE_UP, _CLOSE_UP)
        same = (x for x in again if (abs(x.centre - face.centre) < face.extent / 4).all())
        return next(same, face)

    def _detect(
        self, photo: np.ndarray, view: np.ndarray, width: float, height: float
    ) -> list[Face]:
        """Return the faces in a view, in the photo's coordinates, the surest first."""
        width, height = (32 * math.ceil(round(side, 3) / 32 or 1) for side in (width, height))
        bgr = warp(photo, view, width, height).transpose(2, 0, 1)[None, ::-1]
        outputs = self._session.run(_OUTPUTS, {self._input: bgr.astype(np.float32, order="C")})
        found = []
        for level, stride in enumerate(_STRIDES):
            is_face, is_object, boxes, points = (out[0] for out in outputs[4 * level :][:4])
            confidence = np.sqrt(is_face * is_object).ravel()
            for cell in np.flatnonzero(confidence >= self._settings.threshold):
                origin = np.array(divmod(cell, width // stride)[::-1])
                extent = np.exp(boxes[cell, 2:]) * stride
                places = (np.append(boxes[cell, :2], points[cell]).reshape(6, 2) + origin) * stride
                found.append((float(confidence[cell]), places, extent))
        boxes = [(*(places[0] - extent / 2), *extent) for _, places, extent in found]
        faces = []
        for kept in cv2.dnn.NMSBoxes(boxes, [score for score, _, _ in found], 0, _OVERLAP):
            sureness, places, extent = found[kept]
            places = back_through(view, places)
            faces.append(Face(places[0], extent / magnification(view), places[1:], sureness))
        return faces
