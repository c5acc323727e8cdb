# An RBM of 500 units on all 60,000 MNIST images, with their pixels sampled once.
# To tune it, keep 10,000 of them for validation: --data.labels null.
model:
  class_path: Pretrainer
  init_args:
    split: train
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
  init_args: {binarised: true, labels: all, batch_size: 100}
