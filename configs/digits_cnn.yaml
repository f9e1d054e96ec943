# A CNN and one 6-qubit neuron a class on Digits, with its authors' hold-out.
model:
  frontend:
    class_path: qtorch_perceptron.nn.SmallCNN
    init_args: {stages: [[32, 32], [64]]}
  head: {class_path: PooledHead, init_args: {neurons_per_class: 1}}
  rule: {class_path: CounterRule, init_args: {lr: 0.02, sharpness: 0.7, margin: 4, flip_rate: 0.1}}
  augment: qtorch_perceptron.nn.Augment
  frontend_lr: 0.006
  monitor: null
data:
  class_path: DigitsDataModule
trainer:
  max_epochs: 40
  check_val_every_n_epoch: 5
