name: vgg-face
detector: {kind: yunet, file: face_detection_yunet_2023mar.onnx}
recognizer:
  file: vgg_face_weights.onnx
  size: 224
  channels: bgr
  mean: [93.594, 104.7624, 129.1863]
  std: 1
  layout: nhwc
  crop: box
