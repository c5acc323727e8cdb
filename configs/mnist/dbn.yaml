# A deep belief network on MNIST, to draw samples from.
model:
  class_path: Pretrainer
  init_args:
    layers:
      h1: &plan
        layer: {class_path: Dense, init_args: {size: 500}}
        rule: {class_path: PersistentContrastiveDivergence, init_args: {steps: 1, centred: true}}
        visible_bias: data
        epochs: 20
        lr: 0.15
        momentum: 0.0
        l2: 0.0001
        schedule: linear
      h2:
        <<: *plan
        layer: {class_path: Dense, init_args: {size: 800}}
        rule: {class_path: PersistentContrastiveDivergence, init_args: {steps: 3, centred: true}}
        inputs: samples
        epochs: 30
        lr: 0.1
        l2: 0.0004
data:
  class_path: MNIST
  init_args: {batch_size: 100}
