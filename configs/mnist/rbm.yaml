# One Bernoulli RBM of 500 units on MNIST, by CD-1.
model:
  class_path: Pretrainer
  init_args:
    layers:
      h1:
        layer: {class_path: Dense, init_args: {size: 500}}
        rule: {class_path: ContrastiveDivergence, init_args: {steps: 1}}
        epochs: 10
        lr: 0.05
        l2: 0.0001
data:
  class_path: MNIST
  init_args: {batch_size: 128}
