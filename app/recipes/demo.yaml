# A short form of the FTIR study, with a GAN trained in every fold.
name: demo
data:
  simulate: serum_ftir
preprocess:
  - crop: {range: [3700, 1000]}
  - emsc
  - drop: {range: [2700, 1800]}
validation:
  outer: {holdout: {test: 0.3, repeats: 10}}
  inner: 3
arms:
  cnn: {model: cnn}
  wgan: {augment: {wgan: {n: 500}}, model: cnn}
  pls: {model: {pls_da: {components: {tune: [2, 5, 10]}}}}
