# An RBM of 500 units on MNIST with its pixels sampled once, trained for likelihood.
model:
  class_path: Pretrainer
  init_args:
    layers:
      h1:
        layer: {class_path: Dense, init_args: {size: 500}}
        rule: {class_path: PersistentContrastiveDivergence, init_args: {steps: 3, centred: true}}
        epochs: 100
        lr: 0.15
        momentum: 0.0
        l2: 0.00005
        schedule: linear
data:
  class_path: MNIST
  init_args: {binarised: true, batch_size: 100}
