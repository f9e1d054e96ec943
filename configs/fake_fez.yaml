# Add on top of another config: circuits run locally under the noise model of IBM's Fez.
model:
  sampler:
    class_path: qtorch_perceptron.samplers.fake_device
    init_args:
      name: fez
  noise: null
  synthesis: compact
  shots: null  # those that the model was made for, or else 1,024
  pack: true
