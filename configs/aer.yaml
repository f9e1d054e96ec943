# Add on top of another config: every readout comes from a circuit on Aer, without device noise.
model:
  sampler:
    class_path: qtorch_perceptron.samplers.aer
  shots: 1024
