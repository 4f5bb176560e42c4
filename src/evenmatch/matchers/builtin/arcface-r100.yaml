name: arcface-r100
detector: {kind: yunet, file: face_detection_yunet_2023mar.onnx}
recognizer:
  file: arcfaceresnet100-8.onnx
  size: 112
  channels: rgb
  mean: 0
  std: 1
