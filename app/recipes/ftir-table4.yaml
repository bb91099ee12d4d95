# FTIR and WGAN, Table 4: as Table 3, with the auxiliary cohort added to the stopping set.
# The paper reports auc_spectrum. This trains 5,610 networks: see "outerfold plan" for the time.
name: ftir-table4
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
    model: {cnn: {stop_on: [fold, auxiliary]}}
  bootstrap_mean: {augment: {bootstrap_mean: *amounts}, model: {cnn: {stop_on: [fold, auxiliary]}}}
  splice: {augment: {splice: *amounts}, model: {cnn: {stop_on: [fold, auxiliary]}}}
  # With a GPU, write cwgan_gp for the paper's own network.
  wgan: {augment: {wgan: *amounts}, model: {cnn: {stop_on: [fold, auxiliary]}}}
