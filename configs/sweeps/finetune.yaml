# A W&B sweep of fine-tuning. All its trials share one pretraining.
program: lit_pretrain
command:
  - ${env}
  - ${interpreter}
  - -m
  - ${program}
  - trial
  - --config=sample/compare
  - --methods=[strong-pretrained]
  - --labels=[200]
  - --wandb
  - ${args}
method: bayes
metric: {name: val_error, goal: minimize}
parameters:
  recipes.strong.model.optimizer.lr: {distribution: log_uniform_values, min: 0.0005, max: 0.03}
  recipes.strong.model.optimizer.weight_decay: {distribution: log_uniform_values, min: 0.001, max: 0.5}
  recipes.strong.model.dropout: {min: 0.0, max: 0.5}
  recipes.strong.model.augmentation.rotation: {values: [0, 8, 16]}
  recipes.strong.batch_size: {distribution: q_uniform, min: 16, max: 64, q: 16}
