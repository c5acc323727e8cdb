seed_everything: 0
model:
  class_path: lit_pretrain.Pretrainer
  init_args:
    layers:
      conv1:
        layer:
          class_path: lit_pretrain.layers.Convolutional
          init_args:
            filters: 3
            kernel: 3
            stride: 1
            padding: valid
            pool: 2
            pool_stride: null
            pooling: max
            visible:
              class_path: lit_pretrain.layers.Gaussian
              init_args:
                sigma: 1.0
                learn_sigma: true
                min_sigma: 0.01
                energy: denoising
            hidden:
              class_path: lit_pretrain.layers.NoisyReLU
        rule:
          class_path: lit_pretrain.rules.DenoisingScoreMatching
          init_args:
            noise: 0.4
            dropout: 0.0
            sparsity: null
        epochs: 1
        min_steps: 0
        optimizer: sgd
        lr: 0.0001
        momentum: 0.9
        schedule: constant
        l1: 0.0
        l2: 0.0
        inputs: means
        init:
          distribution: normal
          scale: 0.3
        patches: null
        visible_bias: zero
        from_layer: null
      h2:
        layer:
          class_path: lit_pretrain.layers.Dense
          init_args:
            size: 4
            visible:
              class_path: lit_pretrain.layers.NoisyReLU
            hidden: null
        rule: null
        epochs: 1
        min_steps: 0
        optimizer: sgd
        lr: 0.01
        momentum: 0.9
        schedule: constant
        l1: 0.0
        l2: 0.0
        inputs: means
        init:
          distribution: normal
          scale: 0.3
        patches: null
        visible_bias: zero
        from_layer: null
    preprocessing:
    - class_path: lit_pretrain.layers.Standardisation
      init_args:
        floor: null
        per_channel: false
    - class_path: lit_pretrain.layers.PatchWhitening
      init_args:
        size: 3
        epsilon: 0.001
    pretrained: null
    refit_preprocessing: false
    split: unlabelled
    cache_bytes: 1073741824
data:
  class_path: lit_pretrain.datamodules.Files
  init_args:
    path: images.npz
    unlabeled: null
    test: null
    source_path: null
    label: null
    id: null
    ignore: null
    roles: null
    group: null
    decimal: null
    task: auto
    image_size: null
    folds: 5
    time: null
    copies: auto
    missing_labels: null
    case: auto
    encoding: null
    channels: null
    exclude: null
    folders: auto
    largest_side: null
    inner_validation: true
    label_lists: null
    label_pattern: null
    header: true
    sheet: null
    dates: null
    signal: null
    labels: null
    fold: 0
    batch_size: 128
    shuffle: true
    split_seed: 0
    earlier_labels: 0
    source: null
    metric: auto
trainer:
  accelerator: auto
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: null
  logger: null
  callbacks: null
  fast_dev_run: false
  max_epochs: null
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  log_every_n_steps: null
  enable_checkpointing: null
  enable_progress_bar: null
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: true
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: null
  enable_autolog_hparams: true
  model_registry: null
test_at_end: true
