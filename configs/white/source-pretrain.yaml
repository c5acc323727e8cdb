# LLR through fit, step 1: pretrains a 50-50-200 DBN on MNIST's digits 0 to 4, without labels.
model:
  class_path: Pretrainer
  init_args:
    split: source
    preprocessing: [Standardisation]
    layers:
      h1:
        layer: {class_path: Dense, init_args: {size: 50, visible: Gaussian}}
        lr: 0.003
        l2: 0.0002
      h2: &upper
        layer: {class_path: Dense, init_args: {size: 50}}
        rule: {class_path: ContrastiveDivergence, init_args: {reconstruction: sample}}
        inputs: samples
        lr: 0.003
        l2: 0.0002
      h3:
        <<: *upper
        layer: {class_path: Dense, init_args: {size: 200}}
data:
  class_path: Subdomains
  init_args:
    whole: MNIST
    target_classes: [5, 6, 7, 8, 9]
    per_class: 4506
    batch_size: 10
    shuffle: false
