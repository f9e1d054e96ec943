# Two quantum layers in a row on Digits: 256 hidden neurons, then one neuron a class. 8 qubits.
model:
  binarizer: {class_path: Binarizer, init_args: {levels: 4}}
  frontend:
    class_path: qtorch_perceptron.nn.QuantumStack
    init_args: {in_features: 256, widths: [256]}
  head: {class_path: PooledHead, init_args: {neurons_per_class: 1}}
  monitor: null
data:
  class_path: DigitsDataModule
trainer:
  max_epochs: 30
  check_val_every_n_epoch: 5
