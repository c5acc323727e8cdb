# Fine-tunes Haavisto's network on 1,000 MNIST labels, from --model.pretrained RUN or from scratch.
model:
  class_path: FineTuner
  init_args:
    layers:
      conv1:
        class_path: Convolutional
        init_args: {filters: 48, kernel: 9, pool: 2, hidden: NoisyReLU}
      conv2:
        class_path: Convolutional
        init_args: {filters: 48, kernel: 7, padding: full, pool: 2, hidden: NoisyReLU}
    optimizer: {class_path: AdamW, init_args: {lr: 0.003, weight_decay: 0.05}}
    schedule: one_cycle
    dropout: 0.2
    label_smoothing: 0.1
    augmentation: {rotation: 12, scale: 0.15, shear: 12, shift: 0.08}
data:
  class_path: MNIST
  init_args: {labels: 1000, batch_size: 64}
trainer:
  max_steps: 1500
  check_val_every_n_epoch: 30
