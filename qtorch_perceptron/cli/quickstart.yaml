# The paper's 3-vs-0 classifier, with every readout from the paper's circuit on Aer.
model:
  binarizer: {class_path: Binarizer, init_args: {threshold: 10}}
  head: {class_path: ThresholdHead, init_args: {threshold: 0.3}}
  rule: {class_path: PaperRule, init_args: {lr_positive: 0.1, lr_negative: 0.1}}
  stop_at: 1.0
  sampler: {class_path: qtorch_perceptron.samplers.aer}
  shots: 1024
  synthesis: paper
data:
  class_path: DigitsDataModule
  init_args: {split: bundled, positive: 3, negative: 0}
trainer:
  max_epochs: 8
