# RetinaMNIST at 6x6 pixels, three colours and nine levels: 10 qubits.
model:
  binarizer: {class_path: Binarizer, init_args: {levels: 9, size: 6, per_pixel: true}}
  head: {class_path: PooledHead, init_args: {neurons_per_class: 64, pooling: 0.2}}
  rule: {class_path: CounterRule, init_args: {lr: 0.1, sharpness: 0.4}}
  augment:
    class_path: qtorch_perceptron.nn.Augment
    init_args: {degrees: 6, shift: 0.04, zoom: 0.07, shear: 6, mirror: true}
  monitor: null
data:
  class_path: FileDataModule
  init_args: {source: retinamnist}
trainer:
  max_epochs: 40
  check_val_every_n_epoch: 5
