# A W&B sweep of self-training.
program: lit_pretrain
command:
  - ${env}
  - ${interpreter}
  - -m
  - ${program}
  - trial
  - --config=sample/compare
  - --methods=[self-trained]
  - --labels=[50]
  - --wandb
  - ${args}
method: bayes
metric: {name: val_error, goal: minimize}
parameters:
  recipes.self-training.model.optimizer.lr: {distribution: log_uniform_values, min: 0.001, max: 0.03}
  recipes.self-training.model.threshold: {min: 0.6, max: 0.98}
  recipes.self-training.model.propagated: {values: [0.0, 0.15, 0.3, 0.6]}
  recipes.self-training.model.strong.warp: {min: 0.0, max: 0.15}
