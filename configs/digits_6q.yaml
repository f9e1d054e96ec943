# Digits, ten classes, with its authors' hold-out. One bit a pixel: 6 qubits.
model:
  binarizer: {class_path: Binarizer, init_args: {levels: 1}}
  head: {class_path: PooledHead, init_args: {neurons_per_class: 64, pooling: 0.7}}
  rule: {class_path: CounterRule, init_args: {lr: 0.05, sharpness: 6, flip_rate: 0.01}}
  augment:
    class_path: qtorch_perceptron.nn.Augment
    init_args: {degrees: 6, shift: 0.04, zoom: 0.07, shear: 6}
  monitor: null
data:
  class_path: DigitsDataModule
trainer:
  max_epochs: 60
  check_val_every_n_epoch: 5
