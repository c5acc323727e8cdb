# Pretrains Haavisto's two convolutional ReLU layers on MNIST, without labels.
model:
  class_path: Pretrainer
  init_args:
    layers:
      conv1:
        layer:
          class_path: Convolutional
          init_args:
            filters: 48
            kernel: 9
            pool: 2
            hidden: NoisyReLU
            visible:
              class_path: Gaussian
              init_args: {sigma: 0.4, learn_sigma: true, energy: denoising}
        rule: {class_path: DenoisingScoreMatching, init_args: {noise: 0.4}}
        init: {distribution: uniform, scale: 0.01}
        epochs: 1
        optimizer: adam
        lr: 0.0002
        l2: 0.3
        schedule: linear
      conv2:
        layer:
          class_path: Convolutional
          init_args:
            filters: 48
            kernel: 7
            padding: full
            pool: 2
            hidden: NoisyReLU
            visible: NoisyReLU
        rule: ContrastiveDivergence
        init: {distribution: uniform, scale: 0.01}
        epochs: 1
        optimizer: adam
        lr: 0.0003
        schedule: linear
data:
  class_path: MNIST
  init_args: {batch_size: 16}
