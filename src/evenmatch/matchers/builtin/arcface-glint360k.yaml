name: arcface-glint360k
detector: {kind: yunet, file: face_detection_yunet_2023mar.onnx}
recognizer:
  file: antelopev2/glintr100.onnx
  size: 112
  channels: rgb
  mean: 127.5
  std: 127.5
