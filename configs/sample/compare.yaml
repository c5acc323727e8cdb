# The demo: do unlabelled examples help on 3,000 digits, of which few have labels?
data: Sample
labels: [20, 50, 200, 1000]
folds: 3
# The other methods run when --methods names them.
only_methods: [linear, strong-scratch, strong-pretrained, self-trained]

networks:
  cdbn:
    batch_size: 16
    layers:
      conv1:
        layer:
          class_path: Convolutional
          init_args:
            filters: 16
            kernel: 5
            pool: 2
            hidden: NoisyReLU
            visible: {class_path: Gaussian, init_args: {sigma: 0.4, energy: denoising}}
        rule: {class_path: DenoisingScoreMatching, init_args: {noise: 0.4}}
        epochs: 3
        optimizer: adam
        lr: 0.001
        schedule: linear
      conv2: &plan
        layer:
          class_path: Convolutional
          init_args: &units
            {filters: 32, kernel: 3, padding: same, pool: 2, hidden: NoisyReLU, visible: NoisyReLU}
        epochs: 3
        optimizer: adam
        lr: 0.001
        schedule: linear
      conv3:
        <<: *plan
        layer: {class_path: Convolutional, init_args: {<<: *units, filters: 64, padding: valid}}
  pixels:
    layers: {}

recipes:
  plain:
    model:
      class_path: FineTuner
      init_args:
        optimizer: {class_path: SGD, init_args: {lr: 0.01, momentum: 0.9}}
    steps: 500
    batch_size: 25
    callbacks:
      - {class_path: Rollback, init_args: {every: 100, unit: batch}}
  # It costs as much as self-training, each of whose steps guesses for 38 and trains on 48.
  strong:
    model:
      class_path: FineTuner
      init_args: &strong
        batch_norm: true
        optimizer: {class_path: AdamW, init_args: {lr: 0.01, weight_decay: 0.1}}
        schedule: one_cycle
        label_smoothing: 0.1
        augmentation: {rotation: 12, scale: 0.15, shear: 12, shift: 0.08}
    steps: 800
    batch_size: 30
  self-training:
    model:
      class_path: SelfTrainer
      init_args:
        <<: *strong
        label_smoothing: 0
        unlabelled_batch: 38
        strong: {rotation: 20, scale: 0.25, shear: 20, shift: 0.08, warp: 0.09}
        propagated: 0.3
    steps: 400
    batch_size: 10
  softmax:
    model:
      class_path: LinearProbe
      init_args:
        optimizer: {class_path: AdamW, init_args: {lr: 0.003}}
        schedule: cosine
    steps: 500
    batch_size: 25

methods:
  linear: {network: pixels, stages: [probe: softmax]}
  scratch: {stages: [finetune: plain]}
  pretrained: {stages: [pretrain: unlabelled, finetune: plain]}
  strong-scratch: {stages: [finetune: strong]}
  strong-pretrained: {stages: [pretrain: unlabelled, finetune: strong]}
  self-trained: {stages: [finetune: self-training]}
  probe: {stages: [pretrain: unlabelled, probe: softmax]}
