# MNIST with few labels and no outside weights. Validation labels neither train nor stop a model.
data: MNIST
labels: [20, 100, 1000]
folds: 5

networks:
  small:
    layers:
      conv1:
        layer:
          class_path: Convolutional
          init_args: &units {filters: 16, kernel: 5, pool: 2, hidden: NoisyReLU, visible: NoisyReLU}
      conv2:
        layer: {class_path: Convolutional, init_args: {<<: *units, filters: 48, kernel: 3, padding: same}}
      conv3:
        layer: {class_path: Convolutional, init_args: {<<: *units, filters: 96, kernel: 3, pool: 1}}
      conv4:
        layer: {class_path: Convolutional, init_args: {<<: *units, filters: 128, kernel: 3}}

recipes:
  self-training:
    model:
      class_path: SelfTrainer
      init_args:
        <<: &tuning
          batch_norm: true
          optimizer: {class_path: AdamW, init_args: {lr: 0.008, weight_decay: 0.1}}
          schedule: one_cycle
          augmentation: {rotation: 12, scale: 0.15, shear: 12, shift: 0.08}
        unlabelled_batch: 54
        strong: {rotation: 20, scale: 0.25, shear: 20, shift: 0.08, warp: 0.09}
        # With a shorter share, crossed 7s drift over to the 2s in folds that have no label of one.
        propagated: 0.6
    steps: 4000
    batch_size: 10
  # It costs as much as self-training, and distorts its labelled images as strongly.
  strong:
    model:
      class_path: FineTuner
      init_args:
        <<: *tuning
        label_smoothing: 0.1
        augmentation: {rotation: 20, scale: 0.25, shear: 20, shift: 0.08, warp: 0.09}
    steps: 13000
    batch_size: 20

methods:
  propagated-self-trained: {stages: [finetune: self-training]}
  strong-scratch: {stages: [finetune: strong]}
