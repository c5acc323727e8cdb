# LLR through fit, step 2: resets h1 of --model.pretrained RUN, and learns the digits 5 to 9.
model:
  class_path: FineTuner
  init_args:
    refit_preprocessing: true
    statistics: train
    optimizer: {class_path: SGD, init_args: {lr: 0.01, momentum: 0.9, weight_decay: 0.0002}}
data:
  class_path: Subdomains
  init_args:
    whole: MNIST
    target_classes: [5, 6, 7, 8, 9]
    per_class: 4506
    labels: 8000
    batch_size: 5
    shuffle: false
trainer:
  max_epochs: 1
  callbacks:
    - {class_path: Reinitialisation, init_args: {layers: [h1]}}
    - {class_path: Rollback, init_args: {every: 1, unit: batch}}
