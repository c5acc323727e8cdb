# An RBM of 16 units on thresholded MNIST: few enough for an exact likelihood.
model:
  class_path: Pretrainer
  init_args:
    preprocessing: [Binarisation]
    layers:
      h1:
        layer: {class_path: Dense, init_args: {size: 16}}
        rule: {class_path: PersistentContrastiveDivergence, init_args: {steps: 3, centred: true}}
        visible_bias: data
        epochs: 30
        lr: 0.1
        momentum: 0.0
        schedule: linear
data:
  class_path: MNIST
  init_args: {batch_size: 100}
