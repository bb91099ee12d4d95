# FTIR and WGAN, Tables 5 and 6: train on one cohort, with and without a GAN, and test on another.
# The paper reports auc_spectrum.
name: ftir-table5
data:
  simulate: {serum_ftir: {patients: 525, extra_patients: 100}}
  external: {column: cohort, value: extra}
preprocess:
  - crop: {range: [3700, 1000]}
  - emsc
  - drop: {range: [2700, 1800]}
validation:
  outer: {external: {repeats: 10}}
  inner: 5
  metric: auc_spectrum
arms:
  none: {model: cnn}
  # With a GPU, write cwgan_gp for the paper's own network.
  wgan: {augment: {wgan: {n: 1000}}, model: cnn}
