# FTIR and WGAN, Table 3: augmentation learned from an auxiliary cohort.
# The paper reports auc_spectrum. This trains 5,610 networks: see "outerfold plan" for the time.
name: ftir-table3
data:
  simulate: {serum_ftir: {patients: 100, extra_patients: 525}}
  auxiliary: {column: cohort, value: extra}
preprocess:
  - crop: {range: [3700, 1000]}
  - emsc
  - drop: {range: [2700, 1800]}
validation:
  outer: {holdout: {test: 0.3, repeats: 51}}
  inner: 5
  metric: auc_spectrum
arms:
  none: {model: cnn}
  real: {augment: real, model: cnn}
  noise:
    augment: {noise: &amounts {source: auxiliary, n: {sweep: [500, 1000, 2000, 5000, 10000]}}}
    model: cnn
  bootstrap_mean: {augment: {bootstrap_mean: *amounts}, model: cnn}
  splice: {augment: {splice: *amounts}, model: cnn}
  # With a GPU, write cwgan_gp for the paper's own network.
  wgan: {augment: {wgan: *amounts}, model: cnn}
