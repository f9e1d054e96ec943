# Add on top of another config: every readout comes from a circuit on Aer, without device noise.
model:
  sampler:
    class_path: qtorch_perceptron.samplers.aer
  noise: null
  shots: null  # those that the model was made for, or else 1,024
  pack: false
