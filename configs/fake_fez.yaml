# Add on top of another config: circuits run locally under the noise model of IBM's Fez.
model:
  sampler:
    class_path: qtorch_perceptron.samplers.fake_device
    init_args:
      name: fez
  synthesis: compact
  shots: 1024
  mitigate: true
