name: sface
detector: {kind: yunet, file: face_detection_yunet_2023mar.onnx}
recognizer:
  file: face_recognition_sface_2021dec.onnx
  size: 112
  channels: rgb
  mean: 0
  std: 1
