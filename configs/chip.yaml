# Any --data on 25 wired circuits of 6 qubits, which Fez runs side by side as one. Every outcome
# votes on the classes. For four chip circuits a sample, add --model.head.neurons 100.
model:
  binarizer: {class_path: Binarizer, init_args: {levels: 8, outlines: true}}
  head: {class_path: VoteHead, init_args: {neurons: 25, shots: 256}}
  rule: {class_path: CounterRule, init_args: {lr: 0.05, flip_rate: 0}}
  augment:
    class_path: qtorch_perceptron.nn.Augment
    init_args: {shift: 0.07, zoom: 0.12, shear: 11, sharp: true, below: 10000}
  monitor: null
  noise: fez
  pack: true
data:
  class_path: DigitsDataModule
  init_args: {batch_size: 256}
trainer:
  # Whichever comes first: a small data set gets the epochs, and a large one the steps.
  max_epochs: 100
  max_steps: 6000
  check_val_every_n_epoch: 20
