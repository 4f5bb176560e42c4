"""From a file's bytes to upright 8-bit RGB pixels."""

from importlib.util import find_spec
from io import BytesIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from evenmatch import limits

# Pillow reads many more, some by running other programs.
_FORMATS = ["JPEG", "PNG", "TIFF", "BMP", "WEBP", "JPEG2000", "PPM"]
if find_spec("pillow_heif"):
    from pillow_heif import register_heif_opener

    register_heif_opener(thumbnails=False, decode_threads=1)
    _FORMATS.append("HEIF")


class NotEnrolled(Exception):
    """One photo gives no template. The message is its status."""


def decode(content: bytes) -> np.ndarray:
    """Return (height, width, 3) pixels, or raise NotEnrolled."""
    try:
        image = Image.open(BytesIO(content), formats=_FORMATS)
        if image.width * image.height > limits.PIXELS.most:
            raise Image.DecompressionBombError
        image.load()
        turn, rgb = image.getexif().get(ExifTags.Base.Orientation, 1), _to_rgb(image)
        rgb.info = {}  # turning would write the other tags anew, and fail on damaged ones
        rgb.getexif()[ExifTags.Base.Orientation] = turn
        ImageOps.exif_transpose(rgb, in_place=True)
        return np.asarray(rgb)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise NotEnrolled(f"over {limits.PIXELS.most // 10**6} megapixels") from None
    except UnidentifiedImageError:
        needs_extra = content[4:11] == b"ftyphei" and "HEIF" not in _FORMATS
        raise NotEnrolled("HEIC needs the heic extra" if needs_extra else "not an image") from None
    except MemoryError:
        raise
    except Exception:  # Pillow's decoders raise nearly anything on damaged data
        raise NotEnrolled("damaged or truncated image") from None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these to white
        levels = np.asarray(image, np.float32) * (255 if image.mode == "F" else 1 / 257)
        image = Image.fromarray(np.nan_to_num(levels).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
