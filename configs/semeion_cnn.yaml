# A CNN and one 6-qubit neuron a class on one of Semeion's five folds (--data.fold).
model:
  frontend:
    class_path: qtorch_perceptron.nn.SmallCNN
    init_args: {stages: [[16], [32, 32], [64]], pooled: 2}
  head: {class_path: PooledHead, init_args: {neurons_per_class: 1}}
  rule: {class_path: CounterRule, init_args: {lr: 0.02, sharpness: 0.7, margin: 4, flip_rate: 0.1}}
  augment:
    class_path: qtorch_perceptron.nn.Augment
    init_args: {degrees: 12, shift: 0.1, zoom: 0.15, shear: 15}
  frontend_lr: 0.006
  monitor: null
data:
  class_path: SemeionDataModule
trainer:
  max_epochs: 50
  check_val_every_n_epoch: 10
