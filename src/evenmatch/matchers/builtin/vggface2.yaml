name: vggface2
detector: {kind: yunet, file: face_detection_yunet_2023mar.onnx}
recognizer:
  file: vggface2_resnet50.onnx
  size: 224
  channels: bgr
  mean: [91.4953, 103.8827, 131.0912]
  std: 1
  crop: box
  margin: 0.3
