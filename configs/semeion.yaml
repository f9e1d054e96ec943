# Semeion, ten classes, one of five folds (--data.fold). One bit a pixel: 8 qubits.
model:
  binarizer: {class_path: Binarizer, init_args: {threshold: 0.5}}
  head: {class_path: PooledHead, init_args: {neurons_per_class: 128, pooling: 1.0}}
  rule: {class_path: CounterRule, init_args: {lr: 0.03}}
  augment:
    class_path: qtorch_perceptron.nn.Augment
    init_args: {degrees: 12, shift: 0.08, zoom: 0.12, shear: 12}
  monitor: null
data:
  class_path: SemeionDataModule
trainer:
  max_epochs: 120
  check_val_every_n_epoch: 10
