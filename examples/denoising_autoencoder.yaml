# Sets the example's rule against contrastive divergence, and both against no pretraining.
data: Sample
labels: [100]
folds: 3

networks:
  sda:
    batch_size: 50
    layers:
      h1: &autoencoder
        layer: {class_path: Dense, init_args: {size: 256}}
        rule: {class_path: denoising_autoencoder.DenoisingAutoencoder, init_args: {corruption: 0.3}}
        epochs: 15
        optimizer: adam
        lr: 0.01
      h2: *autoencoder
  dbn:
    batch_size: 50
    layers:
      h1: &rbm {<<: *autoencoder, rule: ContrastiveDivergence}
      h2: *rbm

recipes:
  plain:
    model:
      class_path: FineTuner
      init_args:
        optimizer: {class_path: AdamW, init_args: {lr: 0.01}}
        schedule: one_cycle
    steps: 300

methods:
  scratch: {stages: [finetune: plain]}
  autoencoder: {stages: [pretrain: unlabelled, finetune: plain]}
  rbm: {network: dbn, stages: [pretrain: unlabelled, finetune: plain]}

contrasts: [[autoencoder, rbm]]
