# A start for spectra: does a GAN help a CNN, and does either beat PLS-DA?
name: spectra
data:
  simulate: {serum_ftir: {spacing: 4}}
preprocess: [snv]  # in order; also crop, drop, emsc, savgol, als, ...
validation:
  outer: {holdout: {test: 0.3, repeats: 51}}
  inner: 5
arms:  # compared on the same splits; the first is the baseline
  cnn: {model: cnn}
  wgan: {augment: {wgan: {n: 1000}}, model: cnn}
  pls: {model: {pls_da: {components: {tune: [2, 5, 10]}}}}
